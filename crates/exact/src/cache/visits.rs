//! Entries into regions and exits from them that no counter sees, because whycpu made them by hand.

use super::region::Point;
use crate::accounting::Tally;
use rustc_hash::FxHashMap;

/// By region and point, entries less exits.
#[derive(Default)]
pub struct Visits(FxHashMap<(u32, Point), i64>);

impl Visits {
    pub fn add(&mut self, tally: &Tally, region: u32, point: Point, entries: i64) {
        if tally.calls.on {
            *self.0.entry((region, point)).or_default() += entries;
        }
    }

    /// Gives them all, in order of region.
    pub fn take(&mut self) -> Vec<((u32, Point), i64)> {
        let mut visits: Vec<_> = self.0.drain().collect();
        visits.sort_unstable();
        visits
    }
}
