//! Copies of a track: renumbered, or with only a part of its calls.

use super::calls::UnpausedClock;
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
        for (at, mut event, values) in self.events_with_values() {
            if let Event::Enter { function, .. } | Event::Inside(function) = &mut event {
                *function = functions[function.index()];
            }
            copy.push_with(at, event, values);
        }
        self.spans.iter().for_each(|span| copy.span(Span { label: labels[span.label.index()], ..*span }));
        self.with_details(copy.finish(self.end))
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
        for (at, mut event, values) in self.events_with_values() {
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
                copy.push_with(at, event, values);
            }
        }
        self.spans.iter().for_each(|span| copy.span(*span));
        self.with_details(copy.finish(self.end))
    }

    /// The part within `time`, if there is one. Calls that cross its ends count as cut off.
    pub fn during(&self, time: &Range<u64>) -> Option<Self> {
        if self.end < time.start || self.start >= time.end {
            return None;
        }
        let mut events = self.events_with_values().peekable();
        let (mut open, mut instructions) = (Vec::new(), 0);
        while let Some((at, event, _)) = events.next_if(|(at, ..)| at.time < time.start) {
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
        for (at, event, values) in events {
            // A gap may come long after the last event before it, and calls must not be drawn across it.
            if at.time > time.end {
                if event == Event::Gap {
                    copy.push(Moment { time: time.end, ..at }, event);
                }
                break;
            }
            copy.push_with(at, event, values);
        }
        for span in self.spans.iter().filter(|span| span.end > time.start && span.start < time.end) {
            copy.span(Span { start: span.start.max(time.start), end: span.end.min(time.end), ..*span });
        }
        Some(self.with_details(copy.finish(self.end.min(time.end))))
    }

    /// The track without the whole calls and the spans that took less than `shortest`.
    #[must_use]
    pub fn without_shorter_than(&self, shortest: u64) -> Self {
        // By the order in which the calls begin.
        let mut is_short = Vec::new();
        let (mut open, mut clock) = (Vec::new(), UnpausedClock::new(self));
        for (at, event) in self.events() {
            match event {
                Event::Enter { .. } | Event::Inside(_) => {
                    open.push(
                        matches!(event, Event::Enter { .. }).then(|| (is_short.len(), clock.at(at.time))),
                    );
                    is_short.push(false);
                }
                Event::Leave => {
                    open.pop()
                        .flatten()
                        .inspect(|&(call, start)| is_short[call] = clock.at(at.time) - start < shortest);
                }
                Event::Gap => open.clear(),
            }
        }
        let (mut copy, mut is_short) =
            (TrackBuilder::new(self.thread, self.counts_instructions), is_short.into_iter());
        // How many of the open calls are left out. What a short call calls is short too.
        let mut left_out = 0usize;
        for (at, event, values) in self.events_with_values() {
            let before = left_out;
            left_out = match event {
                Event::Enter { .. } | Event::Inside(_) => {
                    before + usize::from(is_short.next() == Some(true) || before > 0)
                }
                Event::Leave => before.saturating_sub(1),
                Event::Gap => 0,
            };
            if before.max(left_out) == 0 {
                copy.push_with(at, event, values);
            }
        }
        self.spans.iter().filter(|span| span.end - span.start >= shortest).for_each(|span| copy.span(*span));
        self.with_details(copy.finish(self.end))
    }

    /// `copy` with the details of system calls, and the page faults, that fall into its time.
    fn with_details(&self, mut copy: Self) -> Self {
        let times = copy.start..=copy.end;
        copy.system_calls = self.system_calls.iter().filter(|it| times.contains(&it.end)).cloned().collect();
        copy.page_faults = self.page_faults.iter().filter(|it| times.contains(&it.1)).copied().collect();
        copy
    }
}
