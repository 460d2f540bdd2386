//! Recording every call with its time, for `trace`.

mod clock;
mod complete;
mod off_cpu;
mod page_faults;
mod recorder;
mod store;
mod values;

pub use off_cpu::OffCpu;
pub use recorder::{Pause, Recorder};

use crate::api::Tracing;
use crate::code::lock;
use clock::Clock;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use whycpu_linux::guardian;
use whycpu_profile::{Ending, Id, Span, Thread, Timeline, Track, Trigger, matches_wildcards};

/// About 150 million calls.
const MAX_STREAM_BYTES: usize = 1 << 30;
const MAX_RING_BYTES: usize = 128 << 20;
const MAX_LABELS: usize = 10_000;

/// What the recorders of all threads share.
pub struct Recording {
    pub options: Tracing,
    pub clock: Clock,
    bytes: AtomicUsize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Holds only the labels and the trigger until the end.
    timeline: Timeline,
    /// The tracks of the threads that have ended, in that order.
    tracks: VecDeque<Track>,
    /// The latest time from which the ring still holds every thread.
    whole_since: u64,
    /// Why the recording had to stop.
    stopped: Option<String>,
    caveats: Vec<String>,
    met_trigger: bool,
    /// The thread on which the trigger fired.
    triggered: Option<Id<Thread>>,
    /// Where whycpu's memory lies in the target's processes.
    own_memory: Vec<Range<u64>>,
    /// The number and total length of the intervals with almost no instructions, which measure the overhead.
    empty_steps: (u64, u64),
}

impl Recording {
    pub fn new(options: Tracing) -> Self {
        Self { options, clock: Clock::calibrate(), bytes: AtomicUsize::new(0), state: Mutex::default() }
    }

    /// Why the target is to be let go, if it is.
    pub fn ending(&self) -> Option<Ending> {
        let state = lock(&self.state);
        state
            .timeline
            .trigger
            .as_ref()
            .map(|_| Ending::Triggered)
            .or(state.stopped.as_ref().map(|_| Ending::Elapsed))
    }

    /// Whether the trigger's function or region has begun at all.
    pub fn met_trigger(&self) -> bool {
        lock(&self.state).met_trigger
    }

    /// Notes that page faults at `addresses` are whycpu's own.
    pub fn note_own_memory(&self, addresses: Range<u64>) {
        let own = &mut lock(&self.state).own_memory;
        match own.iter_mut().find(|known| known.start == addresses.start) {
            Some(known) => known.end = known.end.max(addresses.end),
            None => own.push(addresses),
        }
    }

    fn label(&self, name: &str) -> Id<String> {
        let timeline = &mut lock(&self.state).timeline;
        let has_room =
            timeline.labels.len() < MAX_LABELS || timeline.labels.iter().any(|label| label == name);
        timeline.label(if has_room { name } else { "[other]" })
    }

    fn grow(&self, bytes: usize) {
        if self.bytes.fetch_add(bytes, Relaxed) > MAX_STREAM_BYTES && !self.options.is_ring {
            self.stop(format!(
                "it reached its cap of {} MiB; narrow it with `--only` or `--last`",
                MAX_STREAM_BYTES >> 20
            ));
        }
    }

    fn shrink(&self, bytes: usize) {
        self.bytes.fetch_sub(bytes.min(self.bytes.load(Relaxed)), Relaxed);
    }

    /// Whether the ring has to drop its oldest events. Once a trigger has fired, those are the ones wanted.
    fn is_full(&self) -> bool {
        self.bytes.load(Relaxed) > MAX_RING_BYTES && lock(&self.state).timeline.trigger.is_none()
    }

    fn has_expired(&self, time: u64, now: u64) -> bool {
        let trigger =
            lock(&self.state).timeline.trigger.as_ref().map(|trigger| (trigger.start, trigger.time));
        let (start, end) = trigger.unwrap_or((None, now));
        self.options.last.is_some_and(|last| u128::from(end.saturating_sub(time)) > last.as_nanos())
            && start.is_none_or(|start| time < start)
    }

    fn stop(&self, reason: String) {
        if lock(&self.state).stopped.replace(reason).is_none() {
            guardian::nudge();
        }
    }

    fn lose(&self, error: std::io::Error) {
        lock(&self.state)
            .caveats
            .push(format!("The calls of a thread were lost with their temporary file: {error}."));
    }

    fn is_trigger(&self, region: &str) -> bool {
        self.options.trigger.as_deref().is_some_and(|trigger| matches_wildcards(trigger, region))
    }

    /// The trigger began on `thread` at `start`, and it is now `time`. If it has a `duration`, it has ended.
    fn consider(&self, thread: Id<Thread>, start: u64, time: u64, duration: Option<u64>) {
        let fires = match self.options.slower_than {
            Some(limit) => duration.is_some_and(|duration| u128::from(duration) > limit.as_nanos()),
            None => duration.is_none(),
        };
        let mut state = lock(&self.state);
        state.met_trigger = true;
        if fires && state.timeline.trigger.as_ref().is_none_or(|earlier| time < earlier.time) {
            state.timeline.trigger = self.options.trigger.clone().map(|name| Trigger {
                name,
                time,
                duration,
                start: Some(start),
                tid: None,
            });
            state.triggered = Some(thread);
            guardian::nudge();
        }
    }

    fn add_track(&self, track: Track, was_cut: bool, empty_steps: (u64, u64)) {
        let now = track.end;
        let mut state = lock(&self.state);
        state.empty_steps = (state.empty_steps.0 + empty_steps.0, state.empty_steps.1 + empty_steps.1);
        if was_cut {
            state.whole_since = state.whole_since.max(track.events().next().map_or(now, |(at, _)| at.time));
        }
        state.tracks.push_back(track);
        while let Some(end) = state
            .tracks
            .front()
            .map(|oldest| oldest.end)
            .filter(|_| self.options.is_ring && state.tracks.len() > 1)
        {
            drop(state);
            // Threads that end together, at the end of the recording, must not push each other out.
            let is_spare = self.has_expired(end, now) || self.bytes.load(Relaxed) > 2 * MAX_RING_BYTES;
            state = lock(&self.state);
            let Some(oldest) = state.tracks.pop_front_if(|_| is_spare) else { break };
            let details: usize = oldest.system_calls.iter().map(|details| details.bytes()).sum();
            self.shrink(oldest.packed_len() + size_of::<Span>() * oldest.spans.len() + details);
            state.whole_since = state.whole_since.max(end);
        }
    }
}
