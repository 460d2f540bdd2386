//! Reads the CPU times of threads, at a cost that follows their activity.
//!
//! Threads that were sampled or active are read in each step. The others are read only while their process's
//! clock shows time that is charged to no thread.

use super::admit::birth_ns;
use super::poll::is_out_of_files;
use crate::Session;
use crate::series::Times;
use crate::tasks::{Key, STRAGGLER_NS};
use whycpu_linux::machine::monotonic_ns;
use whycpu_linux::process::{Process, Stat, State};

/// The readings of a process and of its threads are not taken at one instant, and each may lag by a tick.
pub(super) const TOLERANCE_NS: i64 = 5_000_000;
/// The most quiet threads of one process that an ordinary step reads.
const SWEEP: usize = 256;
/// In a process with no more threads, all are read in each step.
const FEW: usize = 16;

impl Session {
    /// Adds the threads that are new. Those that have gone are found out when they are next read.
    pub(super) fn list_threads(&mut self, member: Key, process: &Process) {
        let Ok(mut tids) = process.threads() else { return };
        tids.sort_unstable();
        let now = monotonic_ns();
        let known = self.tasks.member(member).live.iter();
        let gone: Vec<Key> =
            known.filter(|(tid, _)| tids.binary_search(tid).is_err()).map(|(_, &key)| key).collect();
        gone.into_iter().for_each(|key| self.tasks.end_thread(key, now));
        for tid in tids {
            // A thread stays listed for a moment after the record of its end.
            let known = self.tasks.find(process.pid(), tid, now);
            if known.is_some_and(|key| self.tasks.threads[&key].member == member) {
                continue;
            }
            if let Some(stat) = process.thread_stat(tid).ok().filter(|stat| stat.state != State::Zombie) {
                let born_ns = birth_ns(&stat).max(self.zero_ns);
                let key = self.tasks.add_thread(member, tid, born_ns);
                let thread = self.tasks.thread(key);
                thread.is_active = stat.state == State::Running;
                thread.listed = Times::of_ticks(stat.user_ns, stat.kernel_ns);
                thread.note(stat);
            }
        }
    }

    /// Starts the accounts of a process's threads from their present times.
    pub(super) fn take_thread_baselines(&mut self, member: Key, process: &Process, since_ns: u64) {
        for key in self.active_first(member).0 {
            let thread = self.tasks.thread(key);
            let quickly = || {
                let exact = process.thread_schedstat(thread.tid).ok().filter(|exact| exact.slices > 0)?;
                Some(Times { cpu_ns: exact.running_ns, waiting_ns: exact.waiting_ns, ..thread.listed })
            };
            let times = (!thread.is_active).then(quickly).flatten();
            if let Some(times) = times.or_else(|| Some(read_thread(process, thread.tid, None)?.0)) {
                (thread.reading, thread.first_seen_ns, thread.polled_ns) = (times, since_ns, since_ns);
            }
        }
    }

    /// The live threads of a process, and how many at the front are known to have run lately.
    fn active_first(&self, key: Key) -> (Vec<Key>, usize) {
        let member = &self.tasks.members[&key];
        let in_turn = member.live.range(member.sweep_from..).chain(member.live.range(..member.sweep_from));
        let (mut active, quiet): (Vec<Key>, Vec<Key>) = in_turn.map(|(_, &key)| key).partition(|key| {
            let thread = &self.tasks.threads[key];
            thread.is_active || thread.samples_since_poll > 0
        });
        let count = active.len();
        active.extend(quiet);
        (active, count)
    }

    pub(super) fn poll_threads(&mut self, member: Key, process: &Process, thorough: bool) {
        let (keys, active) = self.active_first(member);
        let is_small = keys.len() <= FEW;
        for (index, &key) in keys.iter().enumerate() {
            let owner = self.tasks.member(member);
            let is_explained = owner.unexplained_ns <= TOLERANCE_NS;
            if index >= active && !is_small && (is_explained || (index >= active + SWEEP && !thorough)) {
                self.tasks.member(member).sweep_from = self.tasks.threads[&key].tid;
                if !is_explained {
                    return;
                }
                break;
            }
            self.poll_thread(key, process);
        }
        let owner = self.tasks.member(member);
        if owner.unexplained_ns > TOLERANCE_NS || is_small {
            // Every thread has been read, so the rest belongs to those that have ended.
            owner.unexplained_ns = 0;
        }
        owner.explained_at_ns = owner.polled_ns;
    }

    fn poll_thread(&mut self, key: Key, process: &Process) {
        let Some((thread, member)) = self.tasks.both(key) else { return };
        let now = monotonic_ns();
        let Some((times, stat)) = read_thread(process, thread.tid, Some(thread.reading)) else {
            if !is_out_of_files() {
                self.tasks.end_thread(key, now);
            }
            return;
        };
        // More than it can have run is another thread's account, which an `exec` has moved to this id.
        let is_possible = |used: &Times| used.cpu_ns <= now.saturating_sub(thread.polled_ns) + STRAGGLER_NS;
        let used = Some(times.since(thread.reading)).filter(is_possible).unwrap_or_default();
        thread.usage.push(thread.polled_ns.max(member.explained_at_ns)..now, used);
        member.unexplained_ns -= used.cpu_ns.cast_signed();
        (thread.reading, thread.polled_ns, thread.samples_since_poll) = (times, now, 0);
        thread.is_active = used.cpu_ns > 0;
        thread.look.is_stale |= thread.is_active;
        if let Some(stat) = stat {
            let has_ended = stat.state == State::Zombie;
            thread.note(stat);
            if has_ended {
                self.tasks.end_thread(key, now);
            }
        }
    }
}

/// A thread's times, and its `stat` file unless it has not run since the `earlier` reading.
fn read_thread(process: &Process, tid: u32, earlier: Option<Times>) -> Option<(Times, Option<Stat>)> {
    // A kernel that keeps no scheduler statistics shows zeros, or no file.
    let exact = process.thread_schedstat(tid).ok().filter(|exact| exact.slices > 0);
    if let Some((earlier, exact)) = earlier.zip(exact)
        && exact.running_ns == earlier.cpu_ns
    {
        return Some((earlier, None));
    }
    let stat = process.thread_stat(tid).ok()?;
    let ticks = Times::of_ticks(stat.user_ns, stat.kernel_ns);
    let times = exact.map_or(ticks, |exact| Times {
        cpu_ns: exact.running_ns,
        waiting_ns: exact.waiting_ns,
        ..ticks
    });
    Some((times, Some(stat)))
}
