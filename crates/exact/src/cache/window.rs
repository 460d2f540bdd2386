//! The target's code around one address, read a page at a time.

use whycpu_linux::process::Memory;

const PAGE: usize = 4096;
/// One bit of a word tells whether each was read.
const PAGES: usize = 64;
/// The longest instruction, and a little of the next.
const LOOKAHEAD: usize = 18;

pub struct Window {
    start: u64,
    bytes: Vec<u8>,
    read: u64,
    unreadable: u64,
    /// For each byte, the number of the instruction that starts there, plus one.
    indices: Vec<u16>,
}

impl Window {
    pub fn new() -> Self {
        Self {
            start: 0,
            bytes: vec![0; PAGES * PAGE],
            read: 0,
            unreadable: 0,
            indices: vec![0; PAGES * PAGE],
        }
    }

    /// Forgets the bytes. The indices must have been cleared.
    pub fn centre_on(&mut self, address: u64) {
        self.start = (address & !(PAGE as u64 - 1)).wrapping_sub((PAGES / 2 * PAGE) as u64);
        (self.read, self.unreadable) = (0, 0);
    }

    fn offset(&self, address: u64) -> usize {
        address.wrapping_sub(self.start) as usize
    }

    pub fn holds(&self, address: u64) -> bool {
        self.offset(address) < (PAGES - 1) * PAGE
    }

    /// Enough bytes for the instruction at `address`, which the window holds, or all that can be read.
    #[inline]
    pub fn code_at(&mut self, memory: &Memory, address: u64) -> &[u8] {
        let start = self.offset(address);
        let mut end = start + LOOKAHEAD;
        for page in [end / PAGE, start / PAGE] {
            if self.read & 1 << page == 0 {
                let outcome = memory.read(
                    self.start.wrapping_add((page * PAGE) as u64),
                    &mut self.bytes[page * PAGE..][..PAGE],
                );
                self.read |= 1 << page;
                self.unreadable |= u64::from(outcome.is_err()) << page;
            }
            if self.unreadable & 1 << page != 0 {
                end = start.max(page * PAGE);
            }
        }
        &self.bytes[start..end]
    }

    /// Bytes that were decoded.
    pub fn decoded(&self, address: u64, length: usize) -> &[u8] {
        &self.bytes[self.offset(address)..][..length]
    }

    pub fn index(&self, address: u64) -> Option<usize> {
        usize::from(*self.indices.get(self.offset(address))?).checked_sub(1)
    }

    pub fn set_index(&mut self, address: u64, index: Option<usize>) {
        let offset = self.offset(address);
        self.indices[offset] = index.map_or(0, |index| index as u16 + 1);
    }
}
