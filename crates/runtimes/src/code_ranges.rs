//! Finds what is known of a function by the address of any of its instructions.

use std::collections::BTreeMap;
use std::ops::Range;

/// A table of functions starts afresh at this size, so that a program that keeps compiling cannot fill our memory.
pub(crate) const MAX_CODES: usize = 20_000;

/// A value for each of some ranges of addresses that do not overlap, kept by its start with its end.
pub(crate) struct CodeRanges<T>(BTreeMap<u64, (u64, T)>);

impl<T> Default for CodeRanges<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> CodeRanges<T> {
    /// Adds a range in place of those that it overlaps, whose memory has been reused.
    pub fn insert(&mut self, range: Range<u64>, value: T) {
        if self.0.len() > MAX_CODES {
            self.0.clear();
        }
        let is_reaching_in = |(_, (end, _)): &(_, &(u64, T))| *end > range.start;
        let before = self.0.range(..range.start).next_back().filter(is_reaching_in);
        let first = before.map_or(range.start, |(&start, _)| start);
        self.0.extract_if(first..range.end.max(first), |_, _| true).for_each(drop);
        self.0.insert(range.start, (range.end, value));
    }

    /// The offset of `address` in its range, and the range's value. The address just past a range counts for it.
    pub fn at(&self, address: u64) -> Option<(u64, &T)> {
        let (start, (end, value)) = self.0.range(..=address).next_back()?;
        (address <= *end).then_some((address - start, value))
    }
}
