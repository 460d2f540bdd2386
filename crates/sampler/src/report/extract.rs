//! Chooses the processes, threads and samples that belong in a profile.

use crate::keys::{ProcessKey, ThreadKey};
use crate::observe::{Steps, Tracker};
use crate::source::Source;
use crate::stacks::{Recorder, StoredSample};
use crate::tasks::TargetThread;
use crate::waiting::WaitSampler;
use rustc_hash::FxHashSet;
use std::ops::Range;
use whycpu_linux::process::Identity;
use whycpu_profile::{Id, Thread, count_steps};

/// A stretch of a session, and what lived in it.
pub struct Extract<'a> {
    pub(super) source: &'a Source,
    pub(super) recorder: &'a Recorder,
    pub(super) tracker: &'a Tracker,
    pub(super) steps: &'a Steps,
    pub(super) waits: &'a WaitSampler,
    /// On the monotonic clock.
    pub(super) time: Range<u64>,
    /// In the order of the profile's rows.
    pub(super) processes: Vec<ProcessKey>,
    /// In the order of the profile's rows.
    pub(super) threads: Vec<ThreadKey>,
    /// In the order of time, with the row of each one's thread.
    pub(super) samples: Vec<(Id<Thread>, &'a StoredSample)>,
}

impl<'a> Extract<'a> {
    /// What lived during `time`: of `root` and its descendants, or without one, of the whole target.
    pub fn new(
        source: &'a Source,
        recorder: &'a Recorder,
        tracker: &'a Tracker,
        steps: &'a Steps,
        waits: &'a WaitSampler,
        time: Range<u64>,
        root: Option<Identity>,
    ) -> Self {
        let lived = |ended_ns: Option<u64>| ended_ns.is_none_or(|ended| ended >= time.start);
        let mut covered = FxHashSet::default();
        let mut processes = Vec::new();
        for (&key, process) in &tracker.tasks.processes {
            if root.is_none()
                || process.identity() == root
                || process.parent.is_some_and(|parent| covered.contains(&parent))
            {
                covered.insert(key);
                processes.extend(lived(process.ended_ns).then_some(key));
            }
        }
        let is_wanted = |thread: &TargetThread| {
            lived(thread.ended_ns) && processes.binary_search(&thread.process).is_ok()
        };
        let wanted = tracker.tasks.threads.iter().filter(|(_, thread)| is_wanted(thread));
        let mut threads: Vec<ThreadKey> = wanted.map(|(&key, _)| key).collect();
        threads.sort_unstable();
        let in_time = recorder.store.samples.iter().filter(|sample| time.contains(&sample.time_ns));
        let mut samples: Vec<_> = in_time
            .filter_map(|sample| Some((Id::new(threads.binary_search(&sample.thread).ok()?), sample)))
            .collect();
        samples.sort_by_key(|(_, sample)| sample.time_ns);
        Self { source, recorder, tracker, steps, waits, time, processes, threads, samples }
    }

    pub(super) fn duration_ns(&self) -> u64 {
        self.time.end - self.time.start
    }

    /// The time that the profile gives to `sample`.
    pub(super) fn time_us(&self, sample: &StoredSample) -> u64 {
        (sample.time_ns - self.time.start) / 1000
    }

    /// The step that `time_ns` falls in, and the last one for what trails the end.
    pub(super) fn step_of(&self, time_ns: u64) -> usize {
        ((time_ns.saturating_sub(self.time.start) / self.steps.length_ns) as usize).min(self.step_count() - 1)
    }

    pub(super) fn step_count(&self) -> usize {
        count_steps(self.duration_ns(), self.steps.length_ns)
    }
}
