//! Holds the target's code around one address, and reads each page when it is first needed.

use super::source::CodeSource;
use std::ops::Range;
use whycpu_address::RunAddress;

const PAGE: usize = 4096;
/// As many as a `u64` has bits.
const PAGES: usize = 64;
/// The longest instruction, and a little of the next.
const LOOKAHEAD: usize = 18;

pub struct CodeReader {
    start: RunAddress,
    bytes: Vec<u8>,
    /// A bit for each page that has been tried.
    tried_pages: u64,
    unreadable_pages: u64,
    /// For each byte, the index of the decoded instruction that starts there plus one, or 0.
    indices: Vec<u16>,
}

impl CodeReader {
    pub fn new() -> Self {
        Self {
            start: RunAddress(0),
            bytes: vec![0; PAGES * PAGE],
            tried_pages: 0,
            unreadable_pages: 0,
            indices: vec![0; PAGES * PAGE],
        }
    }

    /// Forgets the bytes, and moves to those around `address`. The indices must have been cleared.
    pub fn centre_on(&mut self, address: RunAddress) {
        self.start = RunAddress(address.0 & !(PAGE as u64 - 1)) - (PAGES / 2 * PAGE) as u64;
        (self.tried_pages, self.unreadable_pages) = (0, 0);
    }

    #[inline]
    fn offset(&self, address: RunAddress) -> usize {
        (address - self.start) as usize
    }

    /// Whether an instruction at `address` is in range.
    #[inline]
    pub fn holds(&self, address: RunAddress) -> bool {
        self.offset(address) < (PAGES - 1) * PAGE
    }

    /// Enough bytes for the instruction at `address`, which must be in range, or all that can be read.
    #[inline]
    pub fn code_at(&mut self, source: &impl CodeSource, address: RunAddress) -> &[u8] {
        let start = self.offset(address);
        let mut end = start + LOOKAHEAD;
        for page in [end / PAGE, start / PAGE] {
            if self.tried_pages & 1 << page == 0 {
                let is_read =
                    source.read(self.start + (page * PAGE) as u64, &mut self.bytes[page * PAGE..][..PAGE]);
                self.tried_pages |= 1 << page;
                self.unreadable_pages |= u64::from(!is_read) << page;
            }
            if self.unreadable_pages & 1 << page != 0 {
                end = start.max(page * PAGE);
            }
        }
        &self.bytes[start..end]
    }

    /// The bytes of instructions that have been decoded.
    #[inline]
    pub fn decoded(&self, addresses: Range<RunAddress>) -> &[u8] {
        &self.bytes[self.offset(addresses.start)..self.offset(addresses.end)]
    }

    /// The index of the decoded instruction that starts at `address`.
    #[inline]
    pub fn index(&self, address: RunAddress) -> Option<usize> {
        usize::from(*self.indices.get(self.offset(address))?).checked_sub(1)
    }

    #[inline]
    pub fn set_index(&mut self, address: RunAddress, index: Option<usize>) {
        let offset = self.offset(address);
        self.indices[offset] = index.map_or(0, |index| index as u16 + 1);
    }
}
