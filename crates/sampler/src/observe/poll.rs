//! Reads the CPU times of processes. A clock takes one system call, and tells whether any thread has run.

use super::threads::TOLERANCE_NS;
use crate::code::Space;
use crate::series::{Series, Times};
use crate::tasks::{Key, STRAGGLER_NS};
use crate::{Scope, Session};
use whycpu_linux::machine::monotonic_ns;
use whycpu_linux::process::{Process, Stat, tick_ns};
use whycpu_linux::usage::cpu_ns;
use whycpu_profile::Sampler;

/// The time of children that ended between two readings, which shows in their parents' accounts.
#[derive(Default)]
pub struct Reaped {
    pub usage: Series,
    /// Time that was counted while its process lived, and will show again when the parent waits for it.
    credit: Times,
    shown: Times,
}

/// Whether a failure to read /proc says nothing of the target.
pub(super) fn is_out_of_files() -> bool {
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
        // A clock that counts in ticks, as gVisor's does, can stand still over a fork or an exit.
        let is_exact = !member.reading.cpu_ns.is_multiple_of(tick_ns());
        if !thorough
            && is_settled
            && was_idle
            && is_exact
            && cpu_ns(member.pid) == Some(member.reading.cpu_ns)
        {
            (member.polled_ns, member.explained_at_ns) = (now, now);
            return;
        }
        let process = member.open();
        let stat = process.as_ref().and_then(|process| process.stat().ok());
        let (Some(process), Some(stat)) = (process, stat) else {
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

    /// Starts the accounts of a process and its threads from their present times.
    pub(super) fn take_baseline(&mut self, key: Key, process: &Process) {
        let Ok(stat) = process.stat() else { return };
        let (member, now) = (self.tasks.member(key), monotonic_ns());
        (member.reading, member.children) = times_of(process, &stat);
        (member.polled_ns, member.explained_at_ns) = (now, now);
        self.take_thread_baselines(key, process, if self.backdrops.is_empty() { self.zero_ns } else { now });
    }
}
