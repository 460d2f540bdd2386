//! Pairs a track's events into calls.

use super::{Event, Events, Span, SpanKind, Track};
use crate::{Function, Id};
use serde::{Deserialize, Serialize};

/// One call from its entry to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    /// The function called.
    pub function: Id<Function>,
    /// The function that called it, where known.
    pub caller: Option<Id<Function>>,
    /// How many calls were open around it.
    pub depth: u32,
    /// When it was entered or first seen.
    pub start: u64,
    /// When it was left or last seen.
    pub end: u64,
    /// The time between the two, less whycpu's own pauses.
    pub duration: u64,
    /// Whether its entry was seen.
    pub entered: bool,
    /// Whether its end was seen.
    pub left: bool,
}

impl Call {
    /// Whether both ends were seen. Otherwise the call took longer than `duration`.
    pub fn is_whole(&self) -> bool {
        self.entered && self.left
    }
}

/// A clock that stands still during a track's pauses. It must be asked in order of time.
#[derive(Clone, Debug)]
pub(super) struct UnpausedClock<'a> {
    later: &'a [Span],
    /// The end of the latest pause that has begun.
    paused_until: u64,
    /// The length of all pauses that have begun.
    paused: u64,
}

impl<'a> UnpausedClock<'a> {
    pub(super) fn new(track: &'a Track) -> Self {
        Self { later: &track.spans, paused_until: 0, paused: 0 }
    }

    #[inline]
    pub(super) fn at(&mut self, time: u64) -> u64 {
        while let Some((span, later)) = self.later.split_first()
            && span.start < time
        {
            self.later = later;
            if span.kind == SpanKind::Pause {
                self.paused += span.end.saturating_sub(span.start.max(self.paused_until));
                self.paused_until = self.paused_until.max(span.end);
            }
        }
        time.max(self.paused_until) - self.paused
    }
}

#[derive(Clone, Debug)]
struct OpenCall {
    function: Id<Function>,
    start: u64,
    unpaused_start: u64,
    entered: bool,
}

/// The calls of a [`Track`] in the order that they end, so a callee comes before its caller.
#[derive(Clone, Debug)]
pub struct Calls<'a> {
    events: Events<'a>,
    clock: UnpausedClock<'a>,
    open: Vec<OpenCall>,
    /// The time of the latest event.
    now: u64,
    end: u64,
    /// Set while the calls that were open at a gap or at the end are handed out.
    cutting: bool,
}

impl Track {
    /// Every call, in the order that they end.
    pub fn calls(&self) -> Calls<'_> {
        let clock = UnpausedClock::new(self);
        Calls { events: self.events(), clock, open: Vec::new(), now: 0, end: self.end, cutting: false }
    }
}

impl Calls<'_> {
    #[inline]
    fn open(&mut self, function: Id<Function>, entered: bool) {
        let unpaused_start = self.clock.at(self.now);
        self.open.push(OpenCall { function, start: self.now, unpaused_start, entered });
    }

    #[inline]
    fn close(&mut self) -> Option<Call> {
        let OpenCall { function, start, unpaused_start, entered } = self.open.pop()?;
        Some(Call {
            function,
            caller: self.open.last().map(|caller| caller.function),
            depth: self.open.len() as u32,
            start,
            end: self.now,
            duration: self.clock.at(self.now) - unpaused_start,
            entered,
            left: !self.cutting,
        })
    }
}

impl Iterator for Calls<'_> {
    type Item = Call;

    #[inline(always)]
    fn next(&mut self) -> Option<Call> {
        loop {
            self.cutting &= !self.open.is_empty();
            if self.cutting {
                return self.close();
            }
            let Some((at, event)) = self.events.next() else {
                (self.now, self.cutting) = (self.end, true);
                return self.close();
            };
            if event != Event::Gap {
                self.now = at.time;
            }
            match event {
                Event::Enter { function, .. } => self.open(function, true),
                Event::Inside(function) => self.open(function, false),
                Event::Leave => return self.close(),
                Event::Gap => self.cutting = true,
            }
        }
    }
}
