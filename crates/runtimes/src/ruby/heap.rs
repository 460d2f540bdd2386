//! An index of the iseqs on the collected heap, and of the method entries that tell their classes.
//!
//! Bytecode does not point to its iseq, and a brief method has returned long before its frame can be read. Both kinds of
//! object lie in the *heap pages* with the smallest slots, whose descriptors form a ring.

use super::iseq::{BODY, BYTECODE, DEFINED_ISEQ, DEFINITION};
use super::objects::Type;
use crate::runtime::Target;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::sync::Arc;
use whycpu_address::RunAddress;

const SLOT_BYTES: u64 = 40;
/// The fields that are needed of a descriptor lie among this many words.
const DESCRIPTOR_WORDS: usize = 10;
/// The flag of a method entry that is in a call cache.
const IS_CACHED: u64 = 1 << 20;

/// Work is counted in reads of one object. A heap page costs as much as this many.
const READS_PER_PAGE: u64 = 24;
/// A search pauses after this much, so that samples do not wait for long.
const READS_PER_SEARCH: u64 = 32_000;
/// After a lap, searches rest for one batch for each page, and one for this many new objects.
const OBJECTS_PER_BATCH: u64 = 256;
/// A ring that is longer has changed while it was followed.
const MAX_PAGES: u64 = 1 << 14;
/// The index starts afresh at this size.
const MAX_OBJECTS: usize = 450_000;

pub(super) struct Heap {
    target: Arc<dyn Target>,
    page_bytes: u64,
    /// By the start of its bytecode, each iseq.
    iseqs: BTreeMap<u64, u64>,
    /// By its iseq, the entry of each method.
    entries: FxHashMap<u64, u64>,
    /// A hash of each object that has been indexed.
    indexed: FxHashSet<u64>,
    lap: Option<Lap>,
    /// The first batch in which another lap may begin.
    rested: u64,
}

/// One pass around the ring. A descriptor is known by the address of its link.
struct Lap {
    /// The indices of two words in a descriptor: the address of its page's first slot, and its link to the next.
    start: usize,
    link: usize,
    first: u64,
    next: u64,
    pages: u64,
    objects: u64,
}

impl Heap {
    pub fn new(target: Arc<dyn Target>, page_bytes: u64) -> Self {
        let (iseqs, entries, indexed) = Default::default();
        Self { target, page_bytes, iseqs, entries, indexed, lap: None, rested: 0 }
    }

    /// The last indexed bytecode that begins at or before `instruction`, and its iseq.
    pub fn iseq_before(&self, instruction: u64) -> Option<(u64, u64)> {
        self.iseqs.range(..=instruction).next_back().map(|(&start, &iseq)| (start, iseq))
    }

    /// What was the entry of the method `iseq` when the heap was searched.
    pub fn entry_of(&self, iseq: u64) -> Option<u64> {
        self.entries.get(&iseq).copied()
    }

    /// Drops the bytecode at `start`, which has been freed and may hide another.
    pub fn forget(&mut self, start: u64) {
        self.iseqs.remove(&start);
    }

    /// Indexes more of the heap that `iseq` lies in, unless it is too early for that.
    pub fn search(&mut self, iseq: u64, batch: u64) {
        let lap = self.lap.take().or_else(|| (batch >= self.rested).then(|| self.begin_lap(iseq))?);
        let Some(mut lap) = lap else { return };
        let work = |lap: &Lap| lap.pages * READS_PER_PAGE + lap.objects;
        let limit = work(&lap) + READS_PER_SEARCH;
        let mut buffer = vec![0; self.page_bytes as usize];
        while work(&lap) < limit {
            if self.step(&mut lap, &mut buffer).is_none() || lap.next == lap.first || lap.pages > MAX_PAGES {
                self.rested = batch + lap.pages + lap.objects / OBJECTS_PER_BATCH;
                return;
            }
        }
        self.lap = Some(lap);
    }

    /// Learns the layout of a descriptor from that of the page of `object`, which begins with its address.
    fn begin_lap(&mut self, object: u64) -> Option<Lap> {
        if self.indexed.len() > MAX_OBJECTS {
            *self = Self::new(self.target.clone(), self.page_bytes);
        }
        let page = object - object % self.page_bytes;
        let [descriptor] = self.words(page)?;
        let words: [u64; DESCRIPTOR_WORDS] = self.words(descriptor)?;
        let is_start =
            |&word: &u64| word > page && word <= object && (object - word).is_multiple_of(SLOT_BYTES);
        let address = |index: usize| descriptor.wrapping_add(8 * index as u64);
        let links_back =
            |&index: &usize| self.words(words[index]).is_some_and(|[_, back]| back == address(index));
        let start = words.iter().position(is_start)?;
        let link = (start..DESCRIPTOR_WORDS).find(links_back)?;
        Some(Lap { start, link, first: address(link), next: address(link), pages: 0, objects: 0 })
    }

    /// Indexes the next page of `lap`. `None` where the ring is broken.
    fn step(&mut self, lap: &mut Lap, buffer: &mut [u8]) -> Option<()> {
        let descriptor = lap.next.checked_sub(8 * lap.link as u64)?;
        let words: [u64; DESCRIPTOR_WORDS] = self.words(descriptor)?;
        (lap.next, lap.pages) = (words[lap.link], lap.pages + 1);
        let offset = words[lap.start] % self.page_bytes;
        let page = self.target.read_some(RunAddress(words[lap.start] - offset), buffer);
        // One link of the ring lies in the heap itself, and has no page.
        if page.starts_with(&descriptor.to_ne_bytes()) && lap.objects < MAX_OBJECTS as u64 {
            let slots = page.get(offset as usize..)?.as_chunks::<{ SLOT_BYTES as usize }>().0;
            for (index, slot) in (0..).zip(slots) {
                let word = |field: u64| u64::from_ne_bytes(slot.as_chunks().0[field as usize / 8]);
                lap.objects += u64::from(self.index(words[lap.start].wrapping_add(index * SLOT_BYTES), word));
            }
        }
        Some(())
    }

    /// Notes the `object` whose fields `word` gives, and tells whether that took a read.
    fn index(&mut self, object: u64, word: impl Fn(u64) -> u64) -> bool {
        let (flags, is_iseq) = (word(0), Type::Iseq.is_told_by(word(0)));
        let (outside, field) =
            if is_iseq { (word(BODY), BYTECODE) } else { (word(DEFINITION), DEFINED_ISEQ) };
        let is_wanted = is_iseq || Type::MethodEntry.is_told_by(flags);
        let hash = object.rotate_left(32) ^ outside;
        if !is_wanted || self.indexed.contains(&hash) {
            return false;
        }
        // An iseq that is still being compiled or loaded has no bytecode yet.
        if let Some([key @ (1..)]) = self.words(outside.wrapping_add(field)) {
            self.indexed.insert(hash);
            if is_iseq {
                self.iseqs.insert(key, object);
            } else if flags & IS_CACHED != 0 || !self.entries.contains_key(&key) {
                // `module_function` makes two entries, of which one is called.
                self.entries.insert(key, object);
            }
        }
        true
    }

    /// Reads past the cache of pages, since objects lie far apart and are read once.
    fn words<const N: usize>(&self, address: u64) -> Option<[u64; N]> {
        let mut words = [[0; 8]; N];
        let length = self.target.read_some(RunAddress(address), words.as_flattened_mut()).len();
        (length == 8 * N).then(|| words.map(u64::from_ne_bytes))
    }
}
