//! Generated functions by their addresses. Newer code replaces all that it overlaps.

use std::collections::BTreeMap;
use std::ops::Range;

/// At either limit, further functions get no name.
const MAX_FUNCTIONS: usize = 2_000_000;
const MAX_TOTAL_NAME_BYTES: usize = 256 << 20;

#[derive(Debug, Default)]
pub(super) struct Functions {
    /// By start: the end and the name.
    by_start: BTreeMap<u64, (u64, Box<str>)>,
    name_bytes: usize,
}

impl Functions {
    pub fn insert(&mut self, start: u64, size: u64, name: &[u8]) {
        let Some(end) = start.checked_add(size).filter(|_| size > 0 && !name.is_empty()) else { return };
        while let Some((&old, _)) = self.by_start.range(..end).next_back().filter(|(_, old)| old.0 > start) {
            self.remove(old);
        }
        if self.by_start.len() < MAX_FUNCTIONS && self.name_bytes < MAX_TOTAL_NAME_BYTES {
            let name: Box<str> = String::from_utf8_lossy(name).into();
            self.name_bytes += name.len();
            self.by_start.insert(start, (end, name));
        }
    }

    /// Gives the name of the function that began at `start`.
    pub fn remove(&mut self, start: u64) -> Option<Box<str>> {
        let (_, name) = self.by_start.remove(&start)?;
        self.name_bytes -= name.len();
        Some(name)
    }

    pub fn at(&self, address: u64) -> Option<(Range<u64>, &str)> {
        let (&start, (end, name)) = self.by_start.range(..=address).next_back()?;
        (address < *end).then_some((start..*end, name))
    }

    pub fn is_empty(&self) -> bool {
        self.by_start.is_empty()
    }
}
