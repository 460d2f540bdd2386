//! The memory that a walk reads: a copy of one stack, and the live memory of others.

use super::Ending;
use crate::elf::u64_at;
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use whycpu_address::RunAddress;

/// No stack is this large, so an address further from the stack pointer lies on another one.
const MAX_STACK_BYTES: u64 = 8 << 20;
/// On x86-64, a function may keep data in this many bytes below the stack pointer. No copy has those.
const RED_ZONE_BYTES: u64 = 128;
const PAGE_BYTES: u64 = 4096;
/// How much live memory one walk reads.
const MAX_PAGES: usize = 2048;

/// Fills a buffer from an address in the live process, and tells how many bytes it could read.
pub type ReadLive<'a> = &'a dyn Fn(RunAddress, &mut [u8]) -> usize;

pub(super) struct StackMemory<'a> {
    /// The stack pointer, from which `bytes` were copied.
    start: u64,
    bytes: &'a [u8],
    live: Option<ReadLive<'a>>,
    /// Whether the walk has come to a frame whose caller may lie on another stack.
    has_switched: Cell<bool>,
    pages: RefCell<FxHashMap<u64, Vec<u8>>>,
    /// Whether the walk has asked for a word in the red zone, and what it is to be told.
    pub wants_red_zone: Cell<bool>,
    pub red_zone_guess: Cell<Option<u64>>,
}

impl<'a> StackMemory<'a> {
    pub fn new(start: u64, bytes: &'a [u8], live: Option<ReadLive<'a>>) -> Self {
        Self {
            start,
            bytes,
            live,
            has_switched: Cell::new(false),
            pages: RefCell::default(),
            wants_red_zone: Cell::new(false),
            red_zone_guess: Cell::new(None),
        }
    }

    #[inline]
    pub fn read(&self, address: u64) -> Result<u64, Ending> {
        u64_at(self.bytes, address.wrapping_sub(self.start) as usize)
            .map_or_else(|| self.read_uncopied(address), Ok)
    }

    #[cold]
    fn read_uncopied(&self, address: u64) -> Result<u64, Ending> {
        if self.has_switched.get() {
            return self.read_live(address).ok_or(Ending::Lost);
        }
        if self.start.wrapping_sub(address).wrapping_sub(1) < RED_ZONE_BYTES {
            self.wants_red_zone.set(true);
            return self.red_zone_guess.get().ok_or(Ending::Lost);
        }
        Err(if address.wrapping_sub(self.start) < MAX_STACK_BYTES {
            Ending::StackEnded
        } else {
            Ending::Lost
        })
    }

    fn read_live(&self, address: u64) -> Option<u64> {
        let (read, mut pages) = (self.live?, self.pages.borrow_mut());
        let is_allowed = pages.len() < MAX_PAGES;
        let page = pages.entry(address / PAGE_BYTES).or_insert_with_key(|number| {
            let mut page = vec![0; if is_allowed { PAGE_BYTES as usize } else { 0 }];
            let length = read(RunAddress(number * PAGE_BYTES), &mut page);
            page.truncate(length);
            page
        });
        u64_at(page, (address % PAGE_BYTES) as usize)
    }

    pub fn is_copied(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.bytes.len() as u64
    }

    /// The words of the copy that point further up in it, in order.
    pub fn upward_pointers(&self) -> impl Iterator<Item = u64> {
        let words = self.bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes);
        let slots = (0..).map(|index| self.start.wrapping_add(8 * index));
        words.zip(slots).filter(|&(word, slot)| word > slot && self.is_copied(word)).map(|(word, _)| word)
    }

    /// From now on, what the copy lacks is read from live memory.
    pub fn switch(&self) {
        self.has_switched.set(true);
    }

    /// Whether live memory has been read, which the thread may have changed since the copy was made.
    pub fn may_be_stale(&self) -> bool {
        !self.pages.borrow().is_empty()
    }
}
