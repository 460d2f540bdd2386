//! The threads that the traces name, with their stacks and their tracks in the timeline.

use super::stack::{CallStack, StackSink};
use crate::input::Input;
use rustc_hash::FxHashMap;
use std::ops::Range;
use whycpu_profile::{Clock, Id, Process, Profile, Span, SpanKind, Thread, Timeline, TrackBuilder};
use whycpu_pt::Task;
use whycpu_text::bytes;

/// The timeline ends where it has grown to this size. The counts and the listing go on.
const MAX_TIMELINE_BYTES: usize = 96 << 20;

#[derive(Default)]
pub(super) struct Threads {
    stacks: Vec<CallStack>,
    /// The current input's stacks by process and thread, and by trace where the thread is unknown.
    by_task: FxHashMap<(u32, u32, usize), usize>,
    processes: FxHashMap<u32, Id<Process>>,
    keeps_call_sites: bool,
    timeline: Option<Timeline>,
    /// For each stack: the size of its track when it was last looked at, and when it last ran.
    extents: Vec<(usize, u64)>,
    timeline_bytes: usize,
}

impl Threads {
    pub fn new(keeps_timeline: bool, keeps_call_sites: bool) -> Self {
        Self { timeline: keeps_timeline.then(Timeline::default), keeps_call_sites, ..Self::default() }
    }

    /// Starts the next input. Its times start afresh, so its threads get new stacks.
    pub fn begin(&mut self) {
        self.by_task.clear();
    }

    #[inline]
    pub fn stack(&mut self, index: usize) -> &mut CallStack {
        &mut self.stacks[index]
    }

    /// Folds the calling contexts, if there are too many.
    pub fn bound_contexts(&mut self, sink: &mut StackSink) {
        if sink.tree.is_crowded() {
            let moved =
                sink.tree.fold(self.stacks.iter_mut().flat_map(CallStack::contexts).map(|context| *context));
            self.stacks
                .iter_mut()
                .flat_map(CallStack::contexts)
                .for_each(|context| *context = moved[context.index()]);
        }
    }

    /// The index of the stack of a task that runs in the input's trace number `trace`. It is added if it is new.
    pub fn find(
        &mut self,
        profile: &mut Profile,
        input: &Input,
        trace: usize,
        Task { pid, tid, .. }: Task,
    ) -> usize {
        let has_track = self.timeline.is_some() && self.timeline_bytes <= MAX_TIMELINE_BYTES;
        *self.by_task.entry((pid, tid, if tid == 0 { trace } else { 0 })).or_insert_with(|| {
            let name = |tid| match input.processes.name(tid) {
                Some(name) => name.to_owned(),
                None if tid == 0 => input.trace_name(trace),
                None => String::new(),
            };
            let new = || profile.processes.add(Process { pid, name: name(pid), ..Process::default() });
            let process = *self.processes.entry(pid).or_insert_with(new);
            let thread = profile.threads.add(Thread { process, tid, name: name(tid) });
            self.stacks.push(CallStack::new(
                thread,
                has_track.then(|| TrackBuilder::new(thread, true)),
                self.keeps_call_sites,
            ));
            self.extents.push((0, 0));
            self.stacks.len() - 1
        })
    }

    pub fn mark_error(&mut self, stack: usize, cause: &str, Range { start, end }: Range<u64>) {
        if let (Some(timeline), Some(track)) = (&mut self.timeline, &mut self.stacks[stack].track) {
            track.span(Span { kind: SpanKind::Error, label: timeline.label(cause), start, end });
            self.timeline_bytes += size_of::<Span>();
        }
    }

    /// Notes that `stack` ran until now, and ends the timeline if that has made it too large.
    pub fn bound_timeline(&mut self, stack: Option<usize>, sink: &StackSink) {
        let Some((index, track)) = stack.and_then(|index| Some((index, self.stacks[index].track.as_ref()?)))
        else {
            return;
        };
        let (before, _) = std::mem::replace(&mut self.extents[index], (track.packed_len(), sink.now));
        self.timeline_bytes += track.packed_len() - before;
        if self.timeline_bytes > MAX_TIMELINE_BYTES {
            self.close_tracks();
        }
    }

    fn close_tracks(&mut self) {
        let tracks = self.stacks.iter_mut().zip(&self.extents);
        let tracks = tracks.filter_map(|(stack, &(_, end))| Some(stack.track.take()?.finish(end)));
        if let Some(timeline) = &mut self.timeline {
            timeline.tracks.extend(tracks);
        }
    }

    pub fn store_call_sites(&mut self, profile: &mut Profile) {
        self.stacks.iter_mut().for_each(|stack| stack.store_call_sites(profile));
    }

    pub fn store_timeline(mut self, profile: &mut Profile, is_timed: bool) {
        self.close_tracks();
        if self.timeline_bytes > MAX_TIMELINE_BYTES {
            profile.caveats.push(format!(
                "The timeline holds the first {} of calls only; the counts and the listing cover all.",
                bytes(MAX_TIMELINE_BYTES as u64)
            ));
        }
        let clock = if is_timed { Clock::Nanoseconds } else { Clock::Instructions };
        profile.timeline = self.timeline.map(|timeline| Timeline { clock, ..timeline });
    }
}
