//! Copies of a track: renumbered, or with only a part of its calls.

use super::{Event, Moment, Span, Track, TrackBuilder};
use crate::{Function, Id, Thread};
use std::ops::Range;

impl Track {
    /// The same track in a profile where the rows have other ids.
    pub(crate) fn renumbered(
        &self,
        thread: Id<Thread>,
        functions: &[Id<Function>],
        labels: &[Id<String>],
    ) -> Self {
        let mut copy = TrackBuilder::new(thread, self.counts_instructions);
        for (at, mut event) in self.events() {
            if let Event::Enter { function, .. } | Event::Inside(function) = &mut event {
                *function = functions[function.index()];
            }
            copy.push(at, event);
        }
        self.spans.iter().for_each(|span| copy.span(Span { label: labels[span.label.index()], ..*span }));
        copy.finish(self.end)
    }

    /// The calls of `shown` functions that lie in or below a call of a `root`.
    pub(crate) fn only(
        &self,
        root: impl Fn(Id<Function>) -> bool,
        shown: impl Fn(Id<Function>) -> bool,
    ) -> Self {
        let mut copy = TrackBuilder::new(self.thread, self.counts_instructions);
        // For each open call: whether it is below a root, and whether it was copied.
        let mut open: Vec<(bool, bool)> = Vec::new();
        for (at, mut event) in self.events() {
            // The place of a call means nothing without its caller.
            if let (Event::Enter { site, tail, .. }, Some((_, false))) = (&mut event, open.last()) {
                (*site, *tail) = (None, false);
            }
            let copied = match event {
                Event::Enter { function, .. } | Event::Inside(function) => {
                    let inside = root(function) || open.last().is_some_and(|(inside, _)| *inside);
                    open.push((inside, inside && shown(function)));
                    inside && shown(function)
                }
                Event::Leave => open.pop().is_some_and(|(_, copied)| copied),
                Event::Gap => {
                    open.clear();
                    true
                }
            };
            if copied {
                copy.push(at, event);
            }
        }
        self.spans.iter().for_each(|span| copy.span(*span));
        copy.finish(self.end)
    }

    /// The part within `time`, if there is one. Calls that cross its ends count as cut off.
    pub fn during(&self, time: &Range<u64>) -> Option<Self> {
        if self.end < time.start || self.start >= time.end {
            return None;
        }
        let mut events = self.events().peekable();
        let (mut open, mut instructions) = (Vec::new(), 0);
        while let Some((at, event)) = events.next_if(|(at, _)| at.time < time.start) {
            instructions = at.instructions;
            match event {
                Event::Enter { function, .. } | Event::Inside(function) => open.push(function),
                Event::Leave => drop(open.pop()),
                Event::Gap => open.clear(),
            }
        }
        let mut copy = TrackBuilder::new(self.thread, self.counts_instructions);
        for function in open {
            copy.push(Moment { time: time.start, instructions }, Event::Inside(function));
        }
        for (at, event) in events {
            // A gap may come long after the last event before it, and calls must not be drawn across it.
            if at.time > time.end {
                if event == Event::Gap {
                    copy.push(Moment { time: time.end, ..at }, event);
                }
                break;
            }
            copy.push(at, event);
        }
        for span in self.spans.iter().filter(|span| span.end > time.start && span.start < time.end) {
            copy.span(Span { start: span.start.max(time.start), end: span.end.min(time.end), ..*span });
        }
        Some(copy.finish(self.end.min(time.end)))
    }
}
