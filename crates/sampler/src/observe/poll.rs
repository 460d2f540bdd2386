//! Reads the CPU times of processes. A clock takes one system call, and tells whether any thread has run.

use super::threads::TOLERANCE_NS;
use super::tracker::Tracker;
use crate::keys::ProcessKey;
use crate::scope::Scope;
use crate::series::Times;
use crate::stacks::AddressSpace;
use crate::tasks::MAX_RECORD_LAG_NS;
use whycpu_linux::machine::monotonic_ns;
use whycpu_linux::process::{Process, Stat, tick_ns};
use whycpu_linux::usage::cpu_ns;

/// The `stat` file of a crowded process is read this often. In between, its clock and its main thread's file do.
const CROWD_INTERVAL_NS: u64 = 500_000_000;

/// Whether a failure to read /proc says nothing of the target.
pub(super) fn is_out_of_files() -> bool {
    Process::open(std::process::id()).and_then(|own| own.name()).is_err()
}

/// A process's own times, and those of the children that it has waited for.
fn times_of(handle: &Process, stat: &Stat) -> (Times, Times) {
    let ticks = Times::of_ticks(stat.user_ns, stat.kernel_ns);
    let own = Times { cpu_ns: handle.cpu_ns().unwrap_or(ticks.cpu_ns), ..ticks };
    (own, Times::of_ticks(stat.children_user_ns, stat.children_kernel_ns))
}

impl Tracker {
    /// Reads the CPU times of all processes and the counters of their cgroups, as last done at `since_ns`.
    pub fn poll(&mut self, since_ns: u64, thorough: bool) {
        for key in self.tasks.live_keys() {
            self.poll_process(key, thorough);
        }
        let (reaped, now) = (&mut self.reaped, monotonic_ns());
        let growth = std::mem::take(&mut reaped.growth);
        let unseen = growth.since(reaped.already_counted);
        reaped.already_counted = reaped.already_counted.since(growth.least(reaped.already_counted));
        // More than the machine can have run is the whole time of a child that the session did not cover.
        let is_possible = unseen.cpu_ns <= (now - since_ns + MAX_RECORD_LAG_NS) * u64::from(self.cpus);
        if is_possible && !matches!(self.scope, Scope::Busy { .. }) {
            reaped.usage.push(since_ns..now, unseen);
        }
        for process in self.tasks.processes.values_mut() {
            if process.ended_ns.is_some_and(|ended| ended + MAX_RECORD_LAG_NS < now) {
                process.space = AddressSpace::default();
            }
        }
        self.cgroups.poll();
        self.neighbours.read(&self.tasks, since_ns, thorough);
    }

    fn poll_process(&mut self, key: ProcessKey, thorough: bool) {
        let (process, now) = (self.tasks.process(key), monotonic_ns());
        let is_settled = process.clock.unattributed_ns <= TOLERANCE_NS && !process.live_threads.is_empty();
        let was_idle = process.clock.usage.after(process.clock.polled_ns.saturating_sub(1)).next().is_none();
        // A clock that counts in ticks, as gVisor's does, can stand still over a fork or an exit.
        let is_exact = !process.clock.reading.cpu_ns.is_multiple_of(tick_ns());
        if !thorough
            && is_settled
            && was_idle
            && is_exact
            && cpu_ns(process.pid) == Some(process.clock.reading.cpu_ns)
        {
            (process.clock.polled_ns, process.clock.attributed_at_ns) = (now, now);
            return;
        }
        let handle = process.open();
        let is_due = thorough
            || !process.is_crowded()
            || process.clock.children != Times::default()
            || now / CROWD_INTERVAL_NS != process.clock.polled_ns / CROWD_INTERVAL_NS;
        let read = |handle: &Process| if is_due { handle.stat() } else { handle.thread_stat(handle.pid()) };
        let stat = handle.as_ref().and_then(|handle| read(handle).ok());
        let (Some(handle), Some(stat)) = (handle, stat) else {
            if !is_out_of_files() {
                self.retire(key);
            }
            return;
        };
        let (own, children) = if is_due {
            times_of(&handle, &stat)
        } else {
            let last = process.clock.reading;
            (Times { cpu_ns: handle.cpu_ns().unwrap_or(last.cpu_ns), ..last }, process.clock.children)
        };
        let used = own.since(process.clock.reading);
        process.clock.usage.push(process.clock.polled_ns..now, used);
        process.clock.unattributed_ns += used.cpu_ns.cast_signed();
        let growth = children.since(process.clock.children);
        (process.clock.reading, process.clock.children, process.clock.polled_ns) = (own, children, now);
        process.name.clone_from(&stat.name);
        self.reaped.growth = self.reaped.growth + growth;
        if !stat.has_exited() {
            self.follow_changes(key, &handle, &stat);
        }
        self.poll_threads(key, &handle, thorough);
        if stat.has_exited() {
            self.retire(key);
        }
    }

    /// Finds the threads, children, mappings and `exec` that no perf record has told of.
    fn follow_changes(&mut self, key: ProcessKey, handle: &Process, stat: &Stat) {
        let process = &self.tasks.processes[&key];
        let has_records = self.has_perf_records
            && (self.tasks.are_all_covered
                || process.live_threads.values().all(|key| self.tasks.threads[key].is_covered));
        if !has_records || process.live_threads.len() != stat.threads as usize {
            self.list_threads(key, handle);
        }
        if has_records {
            return;
        }
        let process = self.tasks.process(key);
        process.space.mappings.invalidate();
        if std::mem::replace(&mut process.stack_start, stat.stack_start) != stat.stack_start {
            process.replace_program(AddressSpace::unread(process.identity()));
            if let Some(&main) = process.live_threads.get(&process.pid) {
                self.tasks.forget_code(main);
            }
        }
        if !matches!(self.scope, Scope::Busy { .. }) {
            handle.children().into_iter().for_each(|child| self.admit_tree(child));
        }
    }

    /// Ends a process that has gone.
    fn retire(&mut self, key: ProcessKey) {
        self.tasks.end_process(key, monotonic_ns());
        let process = &self.tasks.processes[&key];
        if process.parent.is_some() {
            self.reaped.already_counted =
                self.reaped.already_counted + process.clock.reading + process.clock.children;
        }
    }

    /// Starts the accounts of a process and its threads from their present times.
    pub(super) fn take_baseline(&mut self, key: ProcessKey, handle: &Process) {
        let Ok(stat) = handle.stat() else { return };
        let (process, now) = (self.tasks.process(key), monotonic_ns());
        (process.clock.reading, process.clock.children) = times_of(handle, &stat);
        (process.clock.polled_ns, process.clock.attributed_at_ns) = (now, now);
        self.take_thread_baselines(key, handle, if self.has_started { now } else { self.zero_ns });
    }
}
