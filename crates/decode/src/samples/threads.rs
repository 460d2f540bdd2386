//! The threads that have samples, and the CPU time of each.

use crate::perf::{Processes, RecordedEvent, SampleRecord};
use linux_perf_event_reader::{AttrFlags, CpuMode};
use rustc_hash::FxHashMap;
use whycpu_profile::{Id, Process, Profile, Thread, ThreadActivity};

pub(super) struct SampledThreads<'a> {
    recorded: &'a Processes,
    processes: FxHashMap<u32, Id<Process>>,
    /// By process and thread id.
    threads: FxHashMap<(u32, u32), Id<Thread>>,
    /// By thread. Their times are still on perf's clock.
    activities: Vec<ThreadActivity>,
}

impl<'a> SampledThreads<'a> {
    pub fn new(recorded: &'a Processes) -> Self {
        Self {
            recorded,
            processes: FxHashMap::default(),
            threads: FxHashMap::default(),
            activities: Vec::new(),
        }
    }

    /// Notes a sample that was taken at `time` and stands for `cpu_ns`, and returns its thread.
    pub fn note(
        &mut self,
        profile: &mut Profile,
        sample: &SampleRecord,
        time: u64,
        cpu_ns: u64,
    ) -> Id<Thread> {
        let &SampleRecord { pid, tid, mode, .. } = sample;
        let thread = *self.threads.entry((pid, tid)).or_insert_with(|| {
            let name = |tid| self.recorded.name(tid).unwrap_or_default().to_owned();
            let new = || profile.processes.add(Process { pid, name: name(pid), ..Process::default() });
            let process = *self.processes.entry(pid).or_insert_with(new);
            let thread = profile.threads.add(Thread { process, tid, name: name(tid) });
            self.activities.push(ThreadActivity { first_seen_ns: time, ..ThreadActivity::new(thread) });
            thread
        });
        let activity = &mut self.activities[thread.index()];
        activity.first_seen_ns = activity.first_seen_ns.min(time);
        activity.last_seen_ns = activity.last_seen_ns.max(time);
        let is_kernel = matches!(mode, CpuMode::Kernel | CpuMode::Hypervisor);
        let spent = if is_kernel { &mut activity.kernel_ns } else { &mut activity.user_ns };
        *spent = Some(spent.unwrap_or(0).saturating_add(cpu_ns));
        thread
    }

    /// The time of the first sample, and what each thread did from then on. CPU time is known only in the modes that
    /// `timer` counts.
    pub fn finish(mut self, timer: Option<&RecordedEvent>) -> (u64, Vec<ThreadActivity>) {
        let start = self.activities.iter().map(|thread| thread.first_seen_ns).min().unwrap_or(0);
        let known = |spent: Option<u64>, exclusion| {
            timer.filter(|timer| !timer.has_flag(exclusion)).map(|_| spent.unwrap_or(0))
        };
        for thread in &mut self.activities {
            thread.first_seen_ns -= start;
            thread.last_seen_ns -= start;
            thread.user_ns = known(thread.user_ns, AttrFlags::EXCLUDE_USER);
            thread.kernel_ns = known(thread.kernel_ns, AttrFlags::EXCLUDE_KERNEL);
        }
        (start, self.activities)
    }
}
