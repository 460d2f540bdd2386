//! How much of each event a sample stands for.

use crate::perf::{RecordedEvents, SampleRecord};
use linux_perf_event_reader::AttrFlags;
use rustc_hash::FxHashMap;

/// Weighs samples, which it must be given in the order of their file.
///
/// A plain sample stands for its period. With `perf record -e '{A,B}:S'` only the group's leader takes samples, and
/// each holds the running totals of all members. It then stands for what each has counted since the last sample.
pub(super) struct Weigher<'a> {
    events: &'a RecordedEvents,
    /// By the counter's id, and by thread where each thread inherits a counter of its own.
    totals: FxHashMap<(u64, Option<u32>), u64>,
}

impl<'a> Weigher<'a> {
    pub fn new(events: &'a RecordedEvents) -> Self {
        Self { events, totals: FxHashMap::default() }
    }

    /// Gives `each` the index and the amount of every event that `sample` stands for.
    pub fn weigh(&mut self, sample: &SampleRecord, mut each: impl FnMut(usize, u64)) {
        let thread = self.events.all[sample.event].has_flag(AttrFlags::INHERIT).then_some(sample.tid);
        let mut has_counters = false;
        for (id, total) in sample.counters() {
            let Some(event) = self.events.with_id(id) else { continue };
            has_counters = true;
            let before = self.totals.insert((id, thread), total).unwrap_or(0);
            if total > before {
                each(event, total - before);
            }
        }
        if !has_counters {
            each(sample.event, sample.period);
        }
    }
}
