//! Finds the mappings near an address, among many of any size: a JIT makes one for each function.

use std::collections::BTreeMap;
use std::ops::Range;
use whycpu_address::RunAddress;

/// The size of the smallest zones. Those of each further level are 16 times as large.
pub(super) const ZONE_BYTES: u64 = 64 << 10;

/// Each mapping is listed in the one or two zones that it touches, at the first level whose zones can hold it.
#[derive(Clone, Debug, Default)]
pub(super) struct Zones {
    /// In the order that they were made.
    pub mappings: Vec<u32>,
    /// For each level and zone, indices into `mappings`.
    levels: Vec<BTreeMap<u64, Vec<usize>>>,
}

impl Zones {
    pub fn add(&mut self, mapping: u32, addresses: &Range<RunAddress>) {
        let size_in_zones = addresses.end.0.saturating_sub(addresses.start.0).div_ceil(ZONE_BYTES);
        let level = size_in_zones.next_power_of_two().ilog2().div_ceil(4) as usize;
        self.levels.resize_with(self.levels.len().max(level + 1), BTreeMap::new);
        for zone in zones(addresses, level) {
            self.levels[level].entry(zone).or_default().push(self.mappings.len());
        }
        self.mappings.push(mapping);
    }

    /// The indices of the mappings that may overlap `addresses`, newest first.
    pub fn near(&self, addresses: &Range<RunAddress>) -> Vec<usize> {
        let mut indices: Vec<usize> = Vec::new();
        for (level, listed) in self.levels.iter().enumerate() {
            listed.range(zones(addresses, level)).for_each(|(_, more)| indices.extend(more));
        }
        indices.sort_by(|first, second| second.cmp(first));
        indices
    }
}

fn zones(addresses: &Range<RunAddress>, level: usize) -> Range<u64> {
    let last = addresses.end.0.saturating_sub(1).max(addresses.start.0);
    let zone = |address: u64| (address / ZONE_BYTES) >> (4 * level);
    zone(addresses.start.0)..zone(last) + 1
}
