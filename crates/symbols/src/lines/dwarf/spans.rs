//! Values by ranges of addresses, which may overlap.

use crate::elf::Reader;
use std::ops::Range;

/// How many ranges that start earlier are searched for one that holds others.
const MAX_NESTED: usize = 16;
const MAX_RANGES: usize = 4 << 20;

/// Bounds the ranges that one pass over entries reads. Any number of entries may share one long list.
#[derive(Default)]
pub(super) struct RangeBudget {
    spent: usize,
}

impl RangeBudget {
    /// The ranges of `list`, up to any damage.
    pub fn read(
        &mut self,
        list: gimli::Result<gimli::RangeIter<Reader<'_>>>,
    ) -> impl Iterator<Item = Range<u64>> {
        let ranges = list.unwrap_or_default().map_while(Result::ok).take(MAX_RANGES - self.spent);
        ranges.inspect(|_| self.spent += 1).map(|range| range.begin..range.end)
    }
}

pub(super) struct Spans<T>(Vec<(Range<u64>, T)>);

impl<T> Spans<T> {
    /// Leaves out what starts below `lowest_code`: linkers move the functions that they discard to address 0.
    pub fn new(mut spans: Vec<(Range<u64>, T)>, lowest_code: u64) -> Self {
        spans.retain(|(range, _)| range.start >= lowest_code && !range.is_empty());
        spans.sort_by_key(|(range, _)| range.start);
        Self(spans)
    }

    /// In order of their start.
    pub fn overlapping(&self, bounds: &Range<u64>) -> impl Iterator<Item = &(Range<u64>, T)> {
        let inside = self.0.partition_point(|(range, _)| range.start < bounds.start);
        (self.0[inside.saturating_sub(MAX_NESTED)..].iter())
            .take_while(|(range, _)| range.start < bounds.end)
            .filter(|(range, _)| range.end > bounds.start)
    }
}
