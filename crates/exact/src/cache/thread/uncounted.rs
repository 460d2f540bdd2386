//! Entries into fragments, and exits from them, that no counter sees because whycpu moved the thread itself.

use crate::accounting::ThreadProfiler;
use rustc_hash::FxHashMap;
use whycpu_translator::{FragmentId, Point};

/// By fragment and point, entries less exits.
#[derive(Default)]
pub struct UncountedEntries(FxHashMap<(FragmentId, Point), i64>);

impl UncountedEntries {
    pub fn add(&mut self, profiler: &ThreadProfiler, fragment: FragmentId, point: Point, entries: i64) {
        if profiler.calls.on {
            *self.0.entry((fragment, point)).or_default() += entries;
        }
    }

    /// Gives them all, in order of fragment.
    pub fn take(&mut self) -> Vec<((FragmentId, Point), i64)> {
        let mut entries: Vec<_> = self.0.drain().collect();
        entries.sort_unstable();
        entries
    }
}
