//! The totals of a timeline's spans.

use super::{Span, SpanKind, Timeline, calls::UnpausedClock};
use crate::{Id, Thread};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// All spans of one kind and label.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SpanTotal {
    /// How many there are.
    pub count: u64,
    /// Their time, less whycpu's pauses inside them.
    pub time: u64,
    /// The time of the longest.
    pub longest: u64,
    /// The longest, which also has their kind and label.
    pub span: Span,
    /// Its thread.
    pub thread: Id<Thread>,
}

impl Timeline {
    /// The totals of the spans of `kind`, most time first.
    pub fn span_totals(&self, kind: SpanKind) -> Vec<SpanTotal> {
        let mut totals: FxHashMap<_, SpanTotal> = FxHashMap::default();
        for track in &self.tracks {
            let spans = || track.spans.iter().filter(|span| span.kind == kind);
            let mut ends: Vec<u64> = spans().map(|span| span.end).collect();
            ends.sort_unstable();
            let (mut at_start, mut at_end) = (UnpausedClock::new(track), UnpausedClock::new(track));
            let unpaused_ends: Vec<u64> = ends.iter().map(|&end| at_end.at(end)).collect();
            for &span in spans() {
                let time = match kind {
                    SpanKind::Pause => span.end - span.start,
                    _ => unpaused_ends[ends.partition_point(|&end| end < span.end)] - at_start.at(span.start),
                };
                let alone = SpanTotal { count: 0, time: 0, longest: time, span, thread: track.thread };
                let total = totals.entry(span.label).or_insert(alone);
                let longest = if time > total.longest { alone } else { *total };
                *total = SpanTotal { count: total.count + 1, time: total.time + time, ..longest };
            }
        }
        let mut totals: Vec<SpanTotal> = totals.into_values().collect();
        totals.sort_by_key(|total| (Reverse(total.time), total.span.label));
        totals
    }
}
