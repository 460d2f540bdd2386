//! Cuts the spans and page faults of a track, which overlap, into stretches that do not.

use super::super::{SpanKind, Track};
use crate::{Function, Id};
use std::ops::Range;

/// What time can go to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Step<'a> {
    Call(Id<Function>),
    /// By its label, and its arguments where they were recorded.
    SystemCall(Id<String>, &'a str),
    PageFault,
    OffCpu(Id<String>),
}

/// A span or a page fault, told from others like it by its start.
pub(super) type Occurrence<'a> = (Step<'a>, u64);

/// A stretch in which a thread did not run its own code, and nothing changed.
pub(super) struct Stretch<'a> {
    pub times: Range<u64>,
    /// What it did in the kernel, and whether it was off the CPU. `None` in a pause, whose time goes to nothing.
    pub steps: Option<[Option<Occurrence<'a>>; 2]>,
}

/// The stretches of `track` that overlap `times`, in order.
pub(super) fn stretches<'a>(track: &'a Track, times: &Range<u64>) -> Vec<Stretch<'a>> {
    const IN_KERNEL: usize = 0;
    const OFF_CPU: usize = 1;
    const PAUSED: usize = 2;
    let overlaps = |start: u64, end: u64| start.max(times.start) < end.min(times.end);
    let spans = track.spans.iter().filter(|span| overlaps(span.start, span.end)).filter_map(|span| {
        let (layer, step) = match span.kind {
            SpanKind::SystemCall => {
                let arguments = track.details_of(span).map_or("", |details| &details.arguments);
                (IN_KERNEL, Some(Step::SystemCall(span.label, arguments)))
            }
            SpanKind::OffCpu => (OFF_CPU, Some(Step::OffCpu(span.label))),
            SpanKind::Pause => (PAUSED, None),
            SpanKind::Region | SpanKind::Error => return None,
        };
        Some((span.start, span.end, layer, step))
    });
    let faults = track.page_faults.iter().filter(|&&(start, end)| overlaps(start, end));
    let mut all: Vec<_> =
        spans.chain(faults.map(|&(start, end)| (start, end, IN_KERNEL, Some(Step::PageFault)))).collect();
    all.sort_by_key(|span| span.0);
    let mut cuts: Vec<u64> = all.iter().flat_map(|span| [span.0, span.1]).collect();
    cuts.sort_unstable();
    cuts.dedup();

    // For each layer, until when it is busy, and with what.
    let mut layers = [(0, None); 3];
    let (mut coming, mut stretches) = (all.into_iter().peekable(), Vec::new());
    for (&from, &to) in cuts.iter().zip(cuts.iter().skip(1)) {
        while let Some((start, end, layer, step)) = coming.next_if(|span| span.0 <= from) {
            if end > layers[layer].0 {
                layers[layer] = (end, step.map(|step| (step, start)));
            }
        }
        let steps = [IN_KERNEL, OFF_CPU].map(|layer| layers[layer].1.filter(|_| layers[layer].0 > from));
        let is_paused = layers[PAUSED].0 > from;
        if is_paused || steps != [None; 2] {
            stretches.push(Stretch { times: from..to, steps: (!is_paused).then_some(steps) });
        }
    }
    stretches
}
