//! Finds the mappings near an address, among many of any size: a JIT makes one for each function.

use std::collections::BTreeMap;
use std::ops::Range;

/// The size of the smallest zones. Those of each further level are 16 times as large.
pub(super) const ZONE_BYTES: u64 = 64 << 10;

/// Each mapping is listed in the one or two zones that it touches, at the first level whose zones can hold it.
#[derive(Clone, Debug, Default)]
pub(super) struct Zones {
    /// In the order that they were made.
    pub mappings: Vec<u32>,
    /// For each level and zone, places in `mappings`.
    levels: Vec<BTreeMap<u64, Vec<usize>>>,
}

impl Zones {
    pub fn add(&mut self, mapping: u32, addresses: &Range<u64>) {
        let size_in_zones = addresses.end.saturating_sub(addresses.start).div_ceil(ZONE_BYTES);
        let level = size_in_zones.next_power_of_two().ilog2().div_ceil(4) as usize;
        self.levels.resize_with(self.levels.len().max(level + 1), BTreeMap::new);
        for zone in zones(addresses, level) {
            self.levels[level].entry(zone).or_default().push(self.mappings.len());
        }
        self.mappings.push(mapping);
    }

    /// The places of the mappings that may overlap `addresses`, newest first.
    pub fn near(&self, addresses: &Range<u64>) -> Vec<usize> {
        let mut places: Vec<usize> = Vec::new();
        for (level, listed) in self.levels.iter().enumerate() {
            listed.range(zones(addresses, level)).for_each(|(_, more)| places.extend(more));
        }
        places.sort_by(|first, second| second.cmp(first));
        places
    }
}

fn zones(addresses: &Range<u64>, level: usize) -> Range<u64> {
    let last = addresses.end.saturating_sub(1).max(addresses.start);
    let zone = |address: u64| (address / ZONE_BYTES) >> (4 * level);
    zone(addresses.start)..zone(last) + 1
}
