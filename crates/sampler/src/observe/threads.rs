//! Reads the CPU times of threads, at a cost that follows their activity.
//!
//! Threads that were sampled or active are read in each step. The others are read only while their process's
//! clock shows time that is charged to no thread.

use super::admit::birth_ns;
use super::poll::is_out_of_files;
use super::tracker::Tracker;
use crate::keys::{ProcessKey, ThreadKey};
use crate::series::Times;
use crate::tasks::MAX_RECORD_LAG_NS;
use whycpu_linux::machine::monotonic_ns;
use whycpu_linux::process::{Process, Stat, State};

/// The readings of a process and of its threads are not taken at one instant, and each may lag by a tick.
pub(super) const TOLERANCE_NS: i64 = 5_000_000;
/// The most idle threads of one process that an ordinary step reads.
const MAX_IDLE_READS: usize = 256;
/// In a process with no more threads, all are read in each step.
const FEW: usize = 16;

impl Tracker {
    /// Adds the threads that are new. Those that have gone are found out when they are next read.
    pub(super) fn list_threads(&mut self, process: ProcessKey, handle: &Process) {
        let Ok(mut tids) = handle.threads() else { return };
        tids.sort_unstable();
        let now = monotonic_ns();
        let known = self.tasks.process(process).live_threads.iter();
        let gone: Vec<ThreadKey> =
            known.filter(|(tid, _)| tids.binary_search(tid).is_err()).map(|(_, &key)| key).collect();
        gone.into_iter().for_each(|key| self.tasks.end_thread(key, now));
        for tid in tids {
            // A thread stays listed for a moment after the record of its end.
            let known = self.tasks.find(handle.pid(), tid, now);
            if known.is_some_and(|key| self.tasks.threads[&key].process == process) {
                continue;
            }
            if let Some(stat) = handle.thread_stat(tid).ok().filter(|stat| stat.state != State::Zombie) {
                let born_ns = birth_ns(&stat).max(self.zero_ns);
                let key = self.tasks.add_thread(process, tid, born_ns);
                let thread = self.tasks.thread(key);
                thread.clock.is_active = stat.state == State::Running;
                thread.clock.first_ticks = Times::of_thread(&stat);
                thread.update(stat);
            }
        }
    }

    /// Starts the accounts of a process's threads from their present times.
    pub(super) fn take_thread_baselines(&mut self, process: ProcessKey, handle: &Process, since_ns: u64) {
        for key in self.active_first(process, usize::MAX).0 {
            let thread = self.tasks.thread(key);
            let quickly = || {
                let exact = handle.thread_schedstat(thread.tid).ok().filter(|exact| exact.slices > 0)?;
                Some(Times {
                    cpu_ns: exact.running_ns,
                    waiting_ns: exact.waiting_ns,
                    slices: exact.slices,
                    ..thread.clock.first_ticks
                })
            };
            let times = (!thread.clock.is_active).then(quickly).flatten();
            if let Some(times) = times.or_else(|| Some(read_thread(handle, thread.tid, None)?.0)) {
                (thread.clock.reading, thread.first_seen_ns, thread.clock.polled_ns) =
                    (times, since_ns, since_ns);
            }
        }
    }

    /// The live threads of a process that are known to have run lately, then at most `most_idle` others in their turn,
    /// and how many the former are.
    fn active_first(&self, key: ProcessKey, most_idle: usize) -> (Vec<ThreadKey>, usize) {
        let process = &self.tasks.processes[&key];
        let is_active = |key: &&ThreadKey| self.tasks.threads[*key].has_run_lately();
        let mut keys: Vec<ThreadKey> = process.stirring_threads.iter().filter(is_active).copied().collect();
        let (count, next_tid) = (keys.len(), process.clock.next_idle_tid);
        let in_turn = process.live_threads.range(next_tid..).chain(process.live_threads.range(..next_tid));
        keys.extend(in_turn.map(|(_, key)| key).filter(|key| !is_active(key)).take(most_idle));
        (keys, count)
    }

    pub(super) fn poll_threads(&mut self, process: ProcessKey, handle: &Process, thorough: bool) {
        // One more than is read tells where to go on next time.
        let (keys, active) =
            self.active_first(process, if thorough { usize::MAX } else { MAX_IDLE_READS + 1 });
        let is_small = keys.len() <= FEW;
        for (index, &key) in keys.iter().enumerate() {
            let owner = self.tasks.process(process);
            let is_attributed = owner.clock.unattributed_ns <= TOLERANCE_NS;
            if index >= active
                && !is_small
                && (is_attributed || (index >= active + MAX_IDLE_READS && !thorough))
            {
                self.tasks.process(process).clock.next_idle_tid = self.tasks.threads[&key].tid;
                if !is_attributed {
                    return;
                }
                break;
            }
            self.poll_thread(key, handle);
        }
        let owner = self.tasks.process(process);
        if owner.clock.unattributed_ns > TOLERANCE_NS || is_small {
            // Every thread has been read, so the rest belongs to those that have ended.
            owner.clock.unattributed_ns = 0;
        }
        owner.clock.attributed_at_ns = owner.clock.polled_ns;
    }

    fn poll_thread(&mut self, key: ThreadKey, handle: &Process) {
        let Some((thread, process)) = self.tasks.thread_and_process(key) else { return };
        let now = monotonic_ns();
        let Some((times, stat)) = read_thread(handle, thread.tid, Some(thread.clock.reading)) else {
            if !is_out_of_files() {
                self.tasks.end_thread(key, now);
            }
            return;
        };
        // More than it can have run is another thread's account, which an `exec` has moved to this id.
        let is_possible =
            |used: &Times| used.cpu_ns <= now.saturating_sub(thread.clock.polled_ns) + MAX_RECORD_LAG_NS;
        let used = Some(times.since(thread.clock.reading)).filter(is_possible).unwrap_or_default();
        thread.clock.usage.push(thread.clock.polled_ns.max(process.clock.attributed_at_ns)..now, used);
        process.clock.unattributed_ns -= used.cpu_ns.cast_signed();
        (thread.clock.reading, thread.clock.polled_ns, thread.clock.samples_since_poll) = (times, now, 0);
        thread.clock.is_active = used.cpu_ns > 0;
        thread.survey.is_stale |= thread.clock.is_active;
        process.stirring_threads.extend((thread.clock.is_active && thread.ended_ns.is_none()).then_some(key));
        if let Some(stat) = stat {
            let has_ended = stat.state == State::Zombie;
            thread.update(stat);
            if has_ended {
                self.tasks.end_thread(key, now);
            }
        }
    }
}

/// A thread's times, and its `stat` file unless it has not run since the `earlier` reading.
fn read_thread(handle: &Process, tid: u32, earlier: Option<Times>) -> Option<(Times, Option<Stat>)> {
    // A kernel that keeps no scheduler statistics shows zeros, or no file.
    let exact = handle.thread_schedstat(tid).ok().filter(|exact| exact.slices > 0);
    if let Some((earlier, exact)) = earlier.zip(exact)
        && exact.running_ns == earlier.cpu_ns
    {
        return Some((earlier, None));
    }
    let stat = handle.thread_stat(tid).ok()?;
    let ticks = Times::of_thread(&stat);
    let times = exact.map_or(ticks, |exact| Times {
        cpu_ns: exact.running_ns,
        waiting_ns: exact.waiting_ns,
        slices: exact.slices,
        ..ticks
    });
    Some((times, Some(stat)))
}
