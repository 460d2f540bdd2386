//! One thread's calls in order, with their times.

use super::Recording;
use super::store::{Chunk, Store};
use super::values::LoggedValues;
use crate::code::{Recorded, Registry, RoutineId};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use whycpu_linux::machine::system_call_name;
use whycpu_profile::{Event, Id, Moment, Span, SpanKind, SystemCallDetails, Thread, TrackBuilder, Values};

const MAX_SUSPENDED: usize = 100_000;
const CHUNK_BYTES: usize = 256 << 10;
/// Between two events with at most this many instructions, nearly all the time is the recording's own.
const FEW_INSTRUCTIONS: u64 = 8;
/// Such an interval that is longer than this was interrupted or waited for memory, and is no measure of overhead.
const MAX_OVERHEAD_NS: u64 = 200;

/// Why whycpu holds a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pause {
    Translating,
    LogFull,
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Label {
    Pause(Pause),
    SystemCall(i64),
}

/// An open call.
#[derive(Clone)]
struct Activation {
    serial: u32,
    routine: RoutineId,
    slot: u32,
    /// When it began; only for a trigger.
    watched_since: Option<Beginning>,
    /// Whether its result is recorded.
    is_recorded: bool,
}

/// When a call or a region began.
#[derive(Clone, Copy)]
struct Beginning {
    time: u64,
    /// By a clock that stands still in pauses.
    unpaused: u64,
}

/// What the options ask for of one function.
#[derive(Clone)]
struct Interest {
    is_trigger: bool,
    recorded: Option<Arc<Recorded>>,
}

impl Interest {
    #[cold]
    fn of(routine: RoutineId, registry: &Registry) -> Self {
        let routines = registry.routines();
        Self { is_trigger: routines.is_trigger(routine), recorded: routines.recorded(routine) }
    }
}

pub struct Recorder {
    registry: Arc<Registry>,
    recording: Arc<Recording>,
    thread: Id<Thread>,
    track: TrackBuilder,
    store: Store,
    prelude: Vec<u8>,
    open: Vec<Activation>,
    /// The open calls of fibers that were left, by the serial of the call that they will return to.
    suspended: FxHashMap<u32, Vec<Activation>>,
    serial: u32,
    pub now: Moment,
    /// The reading of the clock before `now`.
    before: Moment,
    /// Where the coming call lies in its caller.
    origin: u32,
    /// Since when, in ticks, the thread has been held, and why.
    pause: Option<(u64, Pause)>,
    paused_ns: u64,
    /// The open regions, each with whether it is the trigger.
    regions: Vec<(Beginning, bool)>,
    labels: FxHashMap<Label, Id<String>>,
    /// By routine. There are none if the options name no function.
    interests: Option<Vec<Option<Interest>>>,
    pub values: LoggedValues,
    /// The number and total length of the intervals with almost no instructions, which measure the overhead.
    empty_steps: (u64, u64),
}

impl Recorder {
    pub fn new(registry: Arc<Registry>, recording: Arc<Recording>, thread: Id<Thread>) -> Box<Self> {
        let now = Moment::from(recording.clock.now());
        let names_functions = recording.options.trigger.is_some() || !recording.options.recorded.is_empty();
        Box::new(Self {
            registry,
            recording,
            thread,
            track: TrackBuilder::new(thread, true),
            store: Store::default(),
            prelude: Vec::new(),
            open: Vec::new(),
            suspended: FxHashMap::default(),
            serial: 0,
            now,
            before: now,
            origin: u32::MAX,
            pause: None,
            paused_ns: 0,
            regions: Vec::new(),
            labels: FxHashMap::default(),
            interests: names_functions.then(Vec::new),
            values: LoggedValues::default(),
            empty_steps: (0, 0),
        })
    }

    /// The thread has read the clock. `resumed` tells when it last got on after a pause.
    #[inline]
    pub fn stamp(&mut self, ticks: u64, origin: u32, resumed: impl FnOnce() -> u64) {
        if self.pause.is_some() {
            self.resume(resumed().min(ticks));
        }
        let (ns, instructions) =
            (self.now.time - self.before.time, self.now.instructions.wrapping_sub(self.before.instructions));
        let is_empty = (1..=FEW_INSTRUCTIONS).contains(&instructions) & (ns <= MAX_OVERHEAD_NS);
        self.empty_steps =
            (self.empty_steps.0 + u64::from(is_empty), self.empty_steps.1 + u64::from(is_empty) * ns);
        self.origin = origin;
        self.advance(ticks);
    }

    #[inline]
    fn advance(&mut self, ticks: u64) {
        self.before = self.now;
        self.now.time = self.now.time.max(self.recording.clock.ns(ticks));
    }

    /// whycpu holds the thread from `ticks` on, unless it has done so since before `resumed`.
    pub fn pause(&mut self, ticks: u64, why: Pause, resumed: u64) {
        if self.pause.is_some_and(|(since, _)| since < resumed) {
            self.resume(resumed);
        }
        if self.pause.is_none() {
            self.advance(ticks);
            (self.pause, self.origin) = (Some((ticks, why)), u32::MAX);
        }
    }

    pub fn resume(&mut self, ticks: u64) {
        if let Some((_, why)) = self.pause.take() {
            self.advance(ticks);
            self.paused_ns += self.now.time - self.before.time;
            self.span(SpanKind::Pause, Label::Pause(why));
        }
    }

    /// A system call took from the last reading of the clock but one to the last.
    pub fn system_call(&mut self, number: i64) {
        match number {
            // All that is seen of these is the wait for the tracer.
            libc::SYS_exit | libc::SYS_exit_group => self.span(SpanKind::Pause, Label::Pause(Pause::Other)),
            _ => self.span(SpanKind::SystemCall, Label::SystemCall(number)),
        }
    }

    /// Adds the details of the system call that has just ended.
    pub fn describe_system_call(&mut self, arguments: String, result: String) {
        let details = SystemCallDetails { end: self.now.time, arguments, result };
        self.recording.grow(details.bytes());
        self.track.describe(details);
    }

    fn span(&mut self, kind: SpanKind, label: Label) {
        let label = *self.labels.entry(label).or_insert_with(|| {
            self.recording.label(&match label {
                Label::Pause(Pause::Translating) => "translating".to_owned(),
                Label::Pause(Pause::LogFull) => "reading the log".to_owned(),
                Label::Pause(Pause::Other) => {
                    "following a signal, a marker, a fiber or a system call".to_owned()
                }
                Label::SystemCall(number) => system_call_name(number),
            })
        });
        self.add_span(Span { kind, label, start: self.before.time, end: self.now.time });
    }

    fn add_span(&mut self, span: Span) {
        self.track.span(span);
        self.recording.grow(size_of::<Span>());
        if self.track.span_count().is_multiple_of(CHUNK_BYTES / size_of::<Span>()) {
            self.store_chunk();
        }
    }

    pub fn begin_region(&mut self, name: &str) {
        let is_trigger = self.recording.is_trigger(name);
        self.regions.push((self.beginning(), is_trigger));
        if is_trigger {
            self.watch(None);
        }
    }

    pub fn end_region(&mut self, name: &str, is_cut_off: bool) {
        let Some((began, is_trigger)) = self.regions.pop() else { return };
        self.add_span(Span {
            kind: SpanKind::Region,
            label: self.recording.label(name),
            start: began.time,
            end: self.now.time,
        });
        if is_trigger && !is_cut_off {
            self.watch(Some(began));
        }
    }

    fn beginning(&self) -> Beginning {
        Beginning { time: self.now.time, unpaused: self.now.time - self.paused_ns }
    }

    /// The trigger has begun, or has ended after beginning `since`.
    fn watch(&self, since: Option<Beginning>) {
        let now = self.beginning();
        let duration = since.map(|since| now.unpaused - since.unpaused);
        self.recording.consider(self.thread, since.unwrap_or(now).time, now.time, duration);
    }

    /// Opens a call whose return address lies at `slot`, and gives its serial number, which is never 0.
    #[inline(always)]
    pub fn enter(&mut self, routine: RoutineId, slot: u32, is_call: bool) -> u32 {
        let tail = self.runs_in(slot) && self.stays_after_jump(routine, slot);
        self.open_call(routine, slot, is_call, tail)
    }

    /// As [`Self::enter`], for a call that is known to be a `tail` call or not.
    #[inline(always)]
    pub fn open_call(&mut self, routine: RoutineId, slot: u32, is_call: bool, tail: bool) -> u32 {
        let site = Some(self.origin).filter(|&origin| origin != u32::MAX);
        let event =
            if is_call { Event::Enter { function: routine, site, tail } } else { Event::Inside(routine) };
        let interest =
            self.interests.as_mut().filter(|_| is_call).map(|all| interest_in(routine, all, &self.registry));
        let (is_trigger, recorded) =
            interest.map_or((false, None), |it| (it.is_trigger, it.recorded.as_deref()));
        self.track.push_with(
            self.now,
            event,
            recorded.map(|function| Values(self.values.take_arguments(function))),
        );
        let is_recorded = recorded.is_some();
        let watched_since = is_trigger.then(|| self.beginning());
        watched_since.inspect(|_| self.watch(None));
        self.serial = self.serial.wrapping_add(1).max(1);
        self.open.push(Activation { serial: self.serial, routine, slot, watched_since, is_recorded });
        if self.track.packed_len() >= CHUNK_BYTES {
            self.store_chunk();
        }
        self.serial
    }

    #[inline(always)]
    fn runs_in(&self, slot: u32) -> bool {
        self.open.last().is_some_and(|open| open.slot == slot)
    }

    /// Closes an earlier call of `routine` in the frame at `slot`, since functions that tail-call each other in a loop
    /// would otherwise nest for ever. Tells whether the frame still has a call.
    #[inline(never)]
    fn stays_after_jump(&mut self, routine: RoutineId, slot: u32) -> bool {
        let again = self.chain(slot).take(64).position(|earlier| earlier == routine);
        self.leave_chain(slot, again.map_or(0, |above| above + 1));
        self.runs_in(slot)
    }

    /// The running function, and then those that led to it by jumps in the frame at `slot`.
    pub fn chain(&self, slot: u32) -> impl Iterator<Item = RoutineId> {
        self.open.iter().rev().take_while(move |open| open.slot == slot).map(|open| open.routine)
    }

    /// Closes up to `count` of those calls, and gives the serial of the one that is then the innermost, or 0.
    pub fn leave_chain(&mut self, slot: u32, count: usize) -> u32 {
        (0..self.chain(slot).take(count).count()).for_each(|_| self.leave());
        self.open.last().map_or(0, |open| open.serial)
    }

    #[inline(always)]
    fn leave(&mut self) {
        if let Some(Activation { routine, slot, watched_since, is_recorded, .. }) = self.open.pop() {
            let interests = self.interests.as_mut().filter(|_| is_recorded);
            let recorded =
                interests.and_then(|all| interest_in(routine, all, &self.registry).recorded.as_deref());
            let result = recorded.and_then(|function| self.values.result_of(function, slot));
            self.track.push_with(self.now, Event::Leave, result.map(Values));
            watched_since.inspect(|&since| self.watch(Some(since)));
        }
    }

    /// Closes the calls above the one with `serial`, or all for 0. False if that one is on another stack.
    #[inline(always)]
    pub fn unwind_to(&mut self, serial: u32) -> bool {
        let Some(depth) = self
            .open
            .iter()
            .rposition(|open| open.serial == serial)
            .map(|index| index + 1)
            .or((serial == 0).then_some(0))
        else {
            return false;
        };
        while self.open.len() > depth {
            self.leave();
        }
        true
    }

    /// The thread has moved to another stack, where these calls are open: serial, routine and slot.
    pub fn switch_stack(&mut self, calls: &[(u32, RoutineId, u32)]) {
        let left = std::mem::take(&mut self.open);
        let innermost = calls.last().map_or(0, |call| call.0);
        let shared = left.iter().any(|open| open.serial == innermost).then(|| left.clone());
        if let Some(switcher) = left.last() {
            self.track.push(self.now, Event::Gap);
            if self.suspended.len() == MAX_SUSPENDED {
                self.suspended.clear();
            }
            let caller = left.iter().rfind(|open| open.slot != switcher.slot).map(|caller| caller.serial);
            self.suspended.extend(caller.map(|caller| (caller, left)));
        }
        // What was kept of a suspended stack is better than `calls`: it has the tail calls, and when a trigger began.
        self.open = self.suspended.remove(&innermost).or(shared).unwrap_or_else(|| {
            let recorded = calls.iter().filter(|call| call.0 != 0);
            recorded
                .map(|&(serial, routine, slot)| Activation {
                    serial,
                    routine,
                    slot,
                    watched_since: None,
                    is_recorded: false,
                })
                .collect()
        });
        self.open.dedup_by_key(|open| open.serial);
        self.open.truncate(
            self.open.iter().position(|open| open.serial == innermost).map_or(0, |index| index + 1),
        );
        self.open.iter().for_each(|open| self.track.push(self.now, Event::Inside(open.routine)));
    }

    fn take_chunk(&mut self) -> Chunk {
        let mut prelude = TrackBuilder::new(self.thread, true);
        if self.recording.options.is_ring {
            prelude.push(self.track.last_moment(), Event::Gap);
            self.open
                .iter()
                .for_each(|open| prelude.push(self.track.last_moment(), Event::Inside(open.routine)));
        }
        Chunk {
            prelude: std::mem::replace(&mut self.prelude, prelude.take_packed()),
            events: self.track.take_packed(),
            end: self.now.time,
        }
    }

    #[cold]
    fn store_chunk(&mut self) {
        let chunk = self.take_chunk();
        let regions = self.regions.iter().filter(|region| region.1).map(|region| region.0);
        let watched = self.open.iter().filter_map(|open| open.watched_since).chain(regions);
        self.store.add(chunk, &self.recording, watched.map(|began| began.time).min().unwrap_or(u64::MAX));
        self.recording.shrink(self.track.drop_spans_before(self.store.dropped_until));
    }

    /// Hands the thread's track to the recording.
    pub fn finish(mut self) {
        self.resume(whycpu_linux::machine::ticks());
        let last = self.take_chunk();
        let was_cut = self.store.dropped_until > 0;
        match self.store.finish(last, &self.recording) {
            Ok(packed) => self.recording.add_track(
                self.track.finish_with(packed, self.now.time),
                was_cut,
                self.empty_steps,
            ),
            Err(error) => self.recording.lose(error),
        }
    }
}

/// The row of `routine` in `interests`, which is filled in when it is first asked for.
#[inline(always)]
fn interest_in<'a>(
    routine: RoutineId,
    interests: &'a mut Vec<Option<Interest>>,
    registry: &Registry,
) -> &'a Interest {
    if interests.len() <= routine.index() {
        interests.resize(routine.index() + 1, None);
    }
    interests[routine.index()].get_or_insert_with(|| Interest::of(routine, registry))
}
