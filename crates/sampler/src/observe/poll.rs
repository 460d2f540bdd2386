//! Reads the CPU times of processes and threads, at a cost that follows the target's activity.
//!
//! A process's clock takes one system call, and tells whether any of its threads has run. Threads that were
//! sampled or active are read in each step. The others are read only while the clock shows time that is
//! charged to no thread.

use super::admit::birth_ns;
use crate::code::Space;
use crate::series::{Series, Times};
use crate::tasks::{Key, STRAGGLER_NS};
use crate::{Scope, Session};
use whycpu_linux::machine::monotonic_ns;
use whycpu_linux::process::{Process, Stat, State};
use whycpu_linux::usage::cpu_ns;
use whycpu_profile::Sampler;

/// The readings of a process and of its threads are not taken at one instant, and each may lag by a tick.
const TOLERANCE_NS: i64 = 5_000_000;
/// The most quiet threads of one process that an ordinary step reads.
const SWEEP: usize = 256;

/// The time of children that ended between two readings, which shows in their parents' accounts.
#[derive(Default)]
pub struct Reaped {
    pub usage: Series,
    /// Time that was counted while its process lived, and will show again when the parent waits for it.
    credit: Times,
    shown: Times,
}

/// Whether a failure to read /proc says nothing of the target.
fn is_out_of_files() -> bool {
    Process::open(std::process::id()).and_then(|own| own.name()).is_err()
}

fn times_of(process: &Process, stat: &Stat) -> (Times, Times) {
    let ticks = Times::of_ticks(stat.user_ns, stat.kernel_ns);
    let own = Times { cpu_ns: process.cpu_ns().unwrap_or(ticks.cpu_ns), ..ticks };
    (own, Times::of_ticks(stat.children_user_ns, stat.children_kernel_ns))
}

impl Session {
    pub(crate) fn poll(&mut self, thorough: bool) {
        let since_ns = self.last_step_ns();
        for key in self.tasks.live_keys() {
            self.poll_member(key, thorough);
        }
        let (reaped, now) = (&mut self.reaped, monotonic_ns());
        let shown = std::mem::take(&mut reaped.shown);
        let unseen = shown.since(reaped.credit);
        reaped.credit = reaped.credit.since(shown.least(reaped.credit));
        // More than the machine can have run was the life's work of a child that the session did not cover.
        let is_possible = unseen.cpu_ns <= (now - since_ns + STRAGGLER_NS) * u64::from(self.cpus);
        if is_possible && !matches!(self.scope, Scope::Busy { .. }) {
            reaped.usage.push(since_ns..now, unseen);
        }
        for member in self.tasks.members.values_mut() {
            if member.ended_ns.is_some_and(|ended| ended + STRAGGLER_NS < now) {
                member.space = Space::empty();
            }
        }
    }

    fn poll_member(&mut self, key: Key, thorough: bool) {
        let (member, now) = (self.tasks.member(key), monotonic_ns());
        let is_settled = member.unexplained_ns <= TOLERANCE_NS && !member.live.is_empty();
        let was_idle = member.usage.after(member.polled_ns.saturating_sub(1)).next().is_none();
        if !thorough && is_settled && was_idle && cpu_ns(member.pid) == Some(member.reading.cpu_ns) {
            (member.polled_ns, member.explained_at_ns) = (now, now);
            return;
        }
        let Some((process, stat)) =
            member.open().and_then(|process| process.stat().ok().map(|stat| (process, stat)))
        else {
            if !is_out_of_files() {
                self.retire(key);
            }
            return;
        };
        let (own, children) = times_of(&process, &stat);
        let used = own.since(member.reading);
        member.usage.push(member.polled_ns..now, used);
        member.unexplained_ns += used.cpu_ns.cast_signed();
        let shown = children.since(member.children);
        (member.reading, member.children, member.polled_ns) = (own, children, now);
        member.name.clone_from(&stat.name);
        self.reaped.shown = self.reaped.shown + shown;
        if !stat.has_exited() {
            self.follow_changes(key, &process, &stat);
        }
        self.poll_threads(key, &process, thorough);
        if stat.has_exited() {
            self.retire(key);
        }
    }

    /// Finds the threads, children, mappings and `exec` that no perf record has told of.
    fn follow_changes(&mut self, key: Key, process: &Process, stat: &Stat) {
        let member = &self.tasks.members[&key];
        let has_records = self.sampler() == Sampler::Perf
            && member.live.values().all(|key| self.tasks.threads[key].is_covered);
        if !has_records || member.live.len() != stat.threads as usize {
            self.list_threads(key, process);
        }
        if has_records {
            return;
        }
        let member = self.tasks.member(key);
        member.space.doubt();
        if std::mem::replace(&mut member.stack_start, stat.stack_start) != stat.stack_start {
            member.replace_program(Space::default());
            if let Some(&main) = member.live.get(&member.pid) {
                self.tasks.thread(main).start_afresh();
            }
        }
        if !matches!(self.scope, Scope::Busy { .. }) {
            process.children().into_iter().for_each(|child| self.admit_tree(child));
        }
    }

    fn retire(&mut self, key: Key) {
        self.tasks.end_member(key, monotonic_ns());
        let member = &self.tasks.members[&key];
        if member.parent.is_some() {
            self.reaped.credit = self.reaped.credit + member.reading + member.children;
        }
    }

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
            if self
                .tasks
                .find(process.pid(), tid, now)
                .is_some_and(|key| self.tasks.threads[&key].member == member)
            {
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

    /// Starts the accounts of a process and its threads from their present times.
    pub(super) fn take_baseline(&mut self, key: Key, process: &Process) {
        let Ok(stat) = process.stat() else { return };
        let (member, now) = (self.tasks.member(key), monotonic_ns());
        (member.reading, member.children) = times_of(process, &stat);
        (member.polled_ns, member.explained_at_ns) = (now, now);
        let since_ns = if self.backdrops.is_empty() { self.zero_ns } else { now };
        for key in self.active_first(key).0 {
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

    fn poll_threads(&mut self, member: Key, process: &Process, thorough: bool) {
        let (keys, active) = self.active_first(member);
        let is_small = keys.len() <= 16;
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
    if let Some(earlier) =
        earlier.filter(|earlier| exact.is_some_and(|exact| exact.running_ns == earlier.cpu_ns))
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
