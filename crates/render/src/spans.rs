//! Lays a thread's spans out in rows, for viewers in which the bars of a row must not overlap.

use std::collections::BTreeSet;
use whycpu_profile::{Span, SpanKind, Track};

/// The rows of `track`'s spans, each with the name of its kind.
pub(crate) fn rows(track: &Track) -> Vec<(&'static str, Vec<&Span>)> {
    let mut rows: Vec<(&str, Vec<&Span>)> = Vec::new();
    for (kind, name) in [
        (SpanKind::Region, "regions"),
        (SpanKind::SystemCall, "system calls"),
        (SpanKind::OffCpu, "off the CPU"),
        (SpanKind::Pause, "paused by whycpu"),
        (SpanKind::Error, "decoding errors"),
    ] {
        let mut busy_until: BTreeSet<(u64, usize)> = BTreeSet::new();
        for span in track.spans.iter().filter(|span| span.kind == kind) {
            let is_free = busy_until.first().is_some_and(|(end, _)| *end <= span.start);
            let row = is_free.then(|| busy_until.pop_first()).flatten().map_or(rows.len(), |(_, row)| row);
            rows.resize(rows.len().max(row + 1), (name, Vec::new()));
            rows[row].1.push(span);
            busy_until.insert((span.end, row));
        }
    }
    rows
}
