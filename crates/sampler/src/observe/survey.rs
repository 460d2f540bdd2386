//! The survey: a closer look at each thread, for where it began and where it may run.

use super::cgroups::Cgroups;
use super::tracker::Tracker;
use crate::code::{pthreads, release_pages_if_slow};
use crate::keys::{ProcessKey, ThreadKey};
use crate::stacks::Recorder;
use crate::tasks::{TargetThread, Tasks};
use whycpu_linux::machine::monotonic_ns;
use whycpu_linux::process::{Process, State};
use whycpu_linux::usage::own_thread_ns;

/// The CPU time that one step may spend on the survey. The threads that are left over wait for the next step.
const BUDGET_NS: u64 = 15_000_000;
/// This many threads are surveyed whatever they cost, as the first ones read whole tables of names.
const FEWEST_THREADS: u32 = 8;
/// A thread that keeps running is surveyed ever less often, down to this.
const LONGEST_INTERVAL_NS: u64 = 1_000_000_000;

/// Surveys the threads that are due, and reads each process's gauges and global lock. If it is `thorough`, every
/// thread that has run since its last survey is due.
pub fn survey(tracker: &mut Tracker, recorder: &mut Recorder, thorough: bool) {
    let (now, budget_end) = (monotonic_ns(), own_thread_ns() + BUDGET_NS);
    let is_due = |thread: &TargetThread| {
        thread.survey.time_ns.is_none_or(|surveyed| {
            let interval = surveyed.saturating_sub(thread.first_seen_ns).min(LONGEST_INTERVAL_NS);
            thread.survey.is_stale && (thorough || now >= surveyed + interval)
        })
    };
    let Tracker { tasks, cgroups, .. } = tracker;
    let mut surveyed = 0;
    for key in tasks.live_keys() {
        let Some(process) = tasks.processes.get_mut(&key) else { continue };
        process.stirring_threads.retain(|it| !tasks.threads[it].is_dormant());
        let mut due: Vec<_> =
            process.stirring_threads.iter().copied().filter(|it| is_due(&tasks.threads[it])).collect();
        due.sort_by_key(|thread| !tasks.threads[thread].clock.is_active);
        if let Some(handle) = &(!due.is_empty() && !process.awaits_exec).then(|| process.open()).flatten() {
            let mut survey = ProcessSurvey { tasks, cgroups, recorder, handle };
            release_pages_if_slow(|| survey.read_code(key));
            for thread in due {
                if surveyed >= FEWEST_THREADS && own_thread_ns() >= budget_end {
                    break;
                }
                surveyed += 1;
                survey.read_thread(thread);
            }
        }
        let process = tasks.process(key);
        process.gauges.read(process.identity(), now);
        if let Some(runtime) = process.space.runtime() {
            process.global_lock.read(runtime, now, process.clock.reading.cpu_ns);
            runtime.release();
        }
    }
}

/// The survey of one process.
struct ProcessSurvey<'a> {
    tasks: &'a mut Tasks,
    cgroups: &'a mut Cgroups,
    recorder: &'a mut Recorder,
    handle: &'a Process,
}

impl ProcessSurvey<'_> {
    /// Opens the process's files, and asks its C library for the start routines of new threads.
    fn read_code(&mut self, key: ProcessKey) {
        let (handle, namer, process) = (self.handle, &mut self.recorder.namer, self.tasks.process(key));
        process.space.load(handle);
        process.space.mappings.open_all(handle, &namer.images);
        process.gauges.discover(&process.space.mappings);
        process.executable.identify(&process.space, namer);
        let mut new: Vec<_> = process.stirring_threads.iter().copied().collect();
        new.retain(|&key| {
            let thread = self.tasks.thread(key);
            !std::mem::replace(&mut thread.entry.has_sought_routine, true) && thread.tid != handle.pid()
        });
        if new.is_empty() {
            return;
        }
        let pthreads = pthreads(handle, &self.tasks.processes[&key].space.mappings);
        for key in new {
            let Some((thread, process)) = self.tasks.thread_and_process(key) else { continue };
            if let Some(pthread) = pthreads.get(&thread.tid) {
                thread.entry.start_routine =
                    Some(namer.function_at(&mut process.space, pthread.start_routine, monotonic_ns()));
            }
        }
    }

    fn read_thread(&mut self, key: ThreadKey) {
        let Some((thread, process)) = self.tasks.thread_and_process(key) else { return };
        let (handle, tid) = (self.handle, thread.tid);
        thread.survey.time_ns = Some(monotonic_ns());
        if std::mem::take(&mut thread.survey.is_stale) || thread.state != Some(State::Sleeping) {
            let Ok(stat) = handle.thread_stat(tid) else { return };
            thread.update(stat);
        }
        if thread.clock.usage.after(0).next().is_some() || tid == process.pid {
            thread.survey.cpuset = self.cgroups.mounts.of_thread(handle, tid, "cpuset");
            thread.scheduling.cgroup = self.cgroups.of_thread(handle, tid);
            let allowed_cpus = handle.thread_status(tid).ok().map(|status| status.allowed_cpus);
            thread.survey.allowed_cpus = allowed_cpus.filter(|list| !list.is_empty());
        }
    }
}
