//! One thread's events, packed into a few bytes each.
//!
//! An event is a run of LEB128 numbers: the time since the previous event, shifted left over a 3-bit tag;
//! the instructions since then, if the track counts them; and the operands of its tag. Any values come first, as
//! the byte [`VALUES`], their length and their bytes.

use super::{Span, Values};
use crate::{Function, Id, Table, Thread, leb128};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

const LEAVE: u64 = 0;
const CALL: u64 = 1;
const JUMP: u64 = 2;
const INSIDE: u64 = 3;
const GAP: u64 = 4;
const VALUES: u8 = 5;
const TAG_BITS: u32 = 3;
const LATEST_TIME: u64 = u64::MAX >> TAG_BITS;

/// When an event happened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moment {
    /// The time on the timeline's clock.
    pub time: u64,
    /// The instructions that the thread had run, or 0 if its track does not count them.
    pub instructions: u64,
}

impl From<u64> for Moment {
    fn from(time: u64) -> Self {
        Self { time, instructions: 0 }
    }
}

/// A change to a thread's stack of open calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A function was entered, and is now the innermost.
    Enter {
        /// The function.
        function: Id<Function>,
        /// The offset of the call or jump in its caller, where known.
        site: Option<u32>,
        /// Whether it was entered by a tail jump. Its caller stays open below it, and gets its own `Leave`.
        tail: bool,
    },
    /// A function was found running, so its start is not known: at the start of a track, or after a gap.
    Inside(Id<Function>),
    /// The innermost function was left.
    Leave,
    /// Events are missing before this one. Every open call ended at an unknown time.
    Gap,
}

/// What a system call was given, and what it gave.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SystemCallDetails {
    /// The end of its span.
    pub end: u64,
    /// Its descriptors with what they lead to, and its paths.
    pub arguments: String,
    /// Its result.
    pub result: String,
}

impl SystemCallDetails {
    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.arguments.len() + self.result.len()
    }
}

/// The calls and spans of one thread.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Track {
    /// The thread.
    pub thread: Id<Thread>,
    /// The time of the first event or span.
    pub start: u64,
    /// When the recording of this thread ended.
    pub end: u64,
    /// Whether [`Moment::instructions`] is filled.
    pub counts_instructions: bool,
    /// System calls, pauses and the like, in order of their start.
    pub spans: Vec<Span>,
    /// In order, where they were asked for.
    #[serde(default)]
    pub system_calls: Vec<SystemCallDetails>,
    /// When the kernel began and ended its work on each page fault, in order.
    #[serde(default)]
    pub page_faults: Vec<(u64, u64)>,
    /// The events. Those of a long recording lie in a file, and a capture stores them apart from the rest.
    #[serde(skip)]
    pub(crate) packed: Bytes,
}

impl Track {
    /// Every event in order of time. A `Leave` always has an open call to close.
    pub fn events(&self) -> Events<'_> {
        Events {
            rest: &self.packed,
            now: Moment::default(),
            values: None,
            counts_instructions: self.counts_instructions,
        }
    }

    /// Every event, with the arguments of an `Enter` and the result of a `Leave` where those were recorded.
    pub fn events_with_values(&self) -> impl Iterator<Item = (Moment, Event, Option<Values<'_>>)> {
        let mut events = self.events();
        std::iter::from_fn(move || events.next().map(|(at, event)| (at, event, events.values)))
    }

    /// The details of the system call that `span` is, if they were recorded.
    pub fn details_of(&self, span: &Span) -> Option<&SystemCallDetails> {
        let found = self.system_calls.binary_search_by_key(&span.end, |details| details.end).ok();
        self.system_calls.get(found.filter(|_| span.kind == super::SpanKind::SystemCall)?)
    }

    /// The bytes that the events take in memory.
    pub fn packed_len(&self) -> usize {
        self.packed.len()
    }

    pub(crate) fn is_sound(&self, functions: &Table<Function>) -> bool {
        self.start <= self.end
            && self.spans.is_sorted_by_key(|span| span.start)
            && self.has_sound_events(functions)
    }

    fn has_sound_events(&self, functions: &Table<Function>) -> bool {
        let mut events = self.events();
        let mut depth = 0usize;
        for (at, event) in events.by_ref() {
            match event {
                _ if !(self.start..=self.end).contains(&at.time) => return false,
                Event::Enter { function, .. } | Event::Inside(function) if functions.holds(function) => {
                    depth += 1
                }
                Event::Leave if depth > 0 => depth -= 1,
                Event::Gap => depth = 0,
                _ => return false,
            }
        }
        events.rest.is_empty()
    }
}

/// The events of a [`Track`].
#[derive(Clone, Debug)]
pub struct Events<'a> {
    rest: &'a [u8],
    now: Moment,
    values: Option<Values<'a>>,
    counts_instructions: bool,
}

impl<'a> Events<'a> {
    /// The time of the last event.
    pub(super) fn time(&self) -> u64 {
        self.now.time
    }

    /// The values of the last event.
    pub(super) fn values(&self) -> Option<Values<'a>> {
        self.values
    }

    /// The next event, unless it comes at `time` or later.
    #[inline(always)]
    pub(super) fn next_before(&mut self, time: u64) -> Option<Event> {
        let mut after = self.clone();
        let (_, event) = after.next().filter(|(at, _)| at.time < time)?;
        *self = after;
        Some(event)
    }
}

impl Iterator for Events<'_> {
    type Item = (Moment, Event);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let mut rest = self.rest;
        let mut head = leb128::take(&mut rest)?;
        self.values = None;
        if head == VALUES.into() {
            let length = leb128::take(&mut rest)?;
            self.values = Some(Values(rest.split_off(..length as usize)?));
            head = leb128::take(&mut rest)?;
        }
        self.now.time = self.now.time.checked_add(head >> TAG_BITS)?;
        if self.counts_instructions {
            self.now.instructions = self.now.instructions.checked_add(leb128::take(&mut rest)?)?;
        }
        let event = match head & ((1 << TAG_BITS) - 1) {
            LEAVE => Event::Leave,
            tag @ (CALL | JUMP) => Event::Enter {
                function: Id::new(leb128::take(&mut rest)? as usize),
                site: leb128::take(&mut rest)?.checked_sub(1).map(|site| site as u32),
                tail: tag == JUMP,
            },
            INSIDE => Event::Inside(Id::new(leb128::take(&mut rest)? as usize)),
            GAP => Event::Gap,
            _ => return None,
        };
        self.rest = rest;
        Some((self.now, event))
    }
}

/// Fills a [`Track`] as events arrive. Whatever it is given, the result is sound: a time that runs backwards
/// is held at the previous one, and a `Leave` with no open call is dropped.
#[derive(Clone, Debug)]
pub struct TrackBuilder {
    track: Track,
    packed: Vec<u8>,
    now: Moment,
    depth: usize,
}

impl TrackBuilder {
    /// An empty track. `counts_instructions` tells whether the moments will carry instruction counts.
    pub fn new(thread: Id<Thread>, counts_instructions: bool) -> Self {
        let (spans, system_calls, page_faults, packed) = Default::default();
        let track =
            Track { thread, start: 0, end: 0, counts_instructions, spans, system_calls, page_faults, packed };
        Self { track, packed: Vec::new(), now: Moment::default(), depth: 0 }
    }

    /// How many calls are open.
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// The bytes that the events take so far.
    #[inline]
    pub fn packed_len(&self) -> usize {
        self.packed.len()
    }

    /// When the last event happened.
    pub fn last_moment(&self) -> Moment {
        self.now
    }

    /// Takes out the bytes so far, for the caller to keep until [`Self::finish_with`].
    pub fn take_packed(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.packed)
    }

    /// How many spans there are.
    pub fn span_count(&self) -> usize {
        self.track.spans.len()
    }

    /// Forgets the first spans, as far as they ended before `time`, and tells how many bytes they took.
    pub fn drop_spans_before(&mut self, time: u64) -> usize {
        let old = self.track.spans.iter().take_while(|span| span.end < time).count();
        let described = self.track.system_calls.partition_point(|details| details.end < time);
        let details: usize = self.track.system_calls.drain(..described).map(|details| details.bytes()).sum();
        size_of::<Span>() * self.track.spans.drain(..old).len() + details
    }

    /// Appends an event with any `values`: the arguments of an `Enter`, or the result of a `Leave`.
    #[inline(always)]
    pub fn push_with(&mut self, at: impl Into<Moment>, event: Event, values: Option<Values<'_>>) {
        if let Some(Values(packed)) = values.filter(|_| event != Event::Leave || self.depth > 0) {
            leb128::put_all(&mut self.packed, [VALUES.into(), packed.len() as u64]);
            self.packed.extend_from_slice(packed);
        }
        self.push(at, event);
    }

    /// Adds the details of a system call that has ended after all others so far.
    pub fn describe(&mut self, details: SystemCallDetails) {
        self.track.system_calls.push(details);
    }

    /// Appends an event. `at` is a [`Moment`] or a bare time.
    #[inline(always)]
    pub fn push(&mut self, at: impl Into<Moment>, event: Event) {
        let at = at.into();
        match event {
            Event::Enter { function, site, tail } => {
                let operands = [function.index() as u64, site.map_or(0, |site| u64::from(site) + 1)];
                self.put_head(at, if tail { JUMP } else { CALL });
                leb128::put_all(&mut self.packed, operands);
                self.depth += 1;
            }
            Event::Inside(function) => {
                self.put_head(at, INSIDE);
                leb128::put(&mut self.packed, function.index() as u64);
                self.depth += 1;
            }
            Event::Leave if self.depth == 0 => {}
            Event::Leave => {
                self.put_head(at, LEAVE);
                self.depth -= 1;
            }
            Event::Gap => {
                self.put_head(at, GAP);
                self.depth = 0;
            }
        }
    }

    /// Adds a span. Spans may come in any order.
    pub fn span(&mut self, span: Span) {
        self.track.spans.push(Span { end: span.end.max(span.start), ..span });
    }

    /// The track, recorded until `end` or its last event. Calls still open count as cut off there.
    pub fn finish(mut self, end: u64) -> Track {
        let packed = self.take_packed().into();
        self.finish_with(packed, end)
    }

    /// The same with the events in `packed`: those that were taken out, or the last of them after events from
    /// another builder that end at the same moment with the same calls open.
    pub fn finish_with(mut self, packed: Bytes, end: u64) -> Track {
        self.track.packed = packed;
        self.track.spans.sort_by_key(|span| span.start);
        let Track { spans, .. } = &self.track;
        let end = spans.iter().map(|span| span.end).fold(end.max(self.now.time), u64::max);
        let first_event = self.track.events().next().map(|(at, _)| at.time);
        let start = first_event.into_iter().chain(spans.first().map(|span| span.start)).fold(end, u64::min);
        Track { start, end, ..self.track }
    }

    #[inline(always)]
    fn put_head(&mut self, at: Moment, tag: u64) {
        let elapsed = at.time.min(LATEST_TIME).saturating_sub(self.now.time);
        self.now.time += elapsed;
        let head = elapsed << TAG_BITS | tag;
        if self.track.counts_instructions {
            let run = at.instructions.saturating_sub(self.now.instructions);
            self.now.instructions += run;
            leb128::put_all(&mut self.packed, [head, run]);
        } else {
            leb128::put(&mut self.packed, head);
        }
    }
}
