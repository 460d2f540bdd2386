//! Takes running processes into a session.

use super::tracker::Tracker;
use crate::keys::ProcessKey;
use crate::scope::Newcomer;
use crate::scope::Scope;
use crate::series::Times;
use crate::stacks::AddressSpace;
use crate::tasks::{ProcessClock, TargetProcess};
use whycpu_linux::machine::monotonic_ns;
use whycpu_linux::process::{Identity, Process, Stat};
use whycpu_linux::usage::since_boot_ns;

/// When a process or a thread started, on the monotonic clock and to a tick.
pub(super) fn birth_ns(stat: &Stat) -> u64 {
    monotonic_ns().saturating_sub(since_boot_ns().saturating_sub(stat.started_ns))
}

impl Tracker {
    /// Admits a process with its descendants.
    pub fn admit_tree(&mut self, pid: u32) {
        let mut pending = vec![pid];
        while let Some(pid) = pending.pop() {
            if let Some((_, handle)) = self.admit(pid) {
                pending.extend(handle.children());
            }
        }
    }

    /// Admits the processes that have come to belong to the scope.
    pub fn admit_newcomers(&mut self) {
        for newcomer in self.census.take(&self.scope, !self.tasks.live.is_empty()) {
            self.admit_newcomer(newcomer);
        }
    }

    fn admit_newcomer(&mut self, Newcomer { pid, used }: Newcomer) {
        let Some((stretch, cpu_ns)) = used else { return self.admit_tree(pid) };
        if let Some((key, _)) = self.admit(pid) {
            let process = self.tasks.process(key);
            if process.clock.reading != Times::default() {
                process.clock.usage.push(stretch, Times { cpu_ns, ..Times::default() });
            }
        }
    }

    fn admit(&mut self, pid: u32) -> Option<(ProcessKey, Process)> {
        if self.tasks.live.contains_key(&pid) || pid == std::process::id() {
            return None;
        }
        let handle = Process::open(pid).ok()?;
        let stat = handle.stat().ok().filter(|stat| !stat.has_exited())?;
        let born_ns = birth_ns(&stat);
        let key = self.tasks.add_process(TargetProcess {
            pid,
            started_ns: Some(stat.started_ns),
            parent: self.tasks.live.get(&stat.parent).copied(),
            name: stat.name,
            user: handle.status().ok().map(|status| status.uid),
            clock: ProcessClock::starting_at(born_ns),
            space: AddressSpace::unread(Some(Identity { pid, started_ns: stat.started_ns })),
            stack_start: stat.stack_start,
            awaits_exec: matches!(self.scope, Scope::Launched(launched) if launched == pid),
            ..TargetProcess::default()
        });
        self.list_threads(key, &handle);
        let cgroup = self.cgroups.of_thread(&handle, pid);
        for thread in self.tasks.process(key).live_threads.values().copied().collect::<Vec<_>>() {
            self.tasks.thread(thread).scheduling.cgroup.clone_from(&cgroup);
        }
        // All that a young process has used falls within the session, and the next reading will find it.
        let is_young = born_ns >= self.zero_ns && monotonic_ns() - born_ns < 2_000_000_000;
        if !is_young && self.has_started {
            self.take_baseline(key, &handle);
        }
        Some((key, handle))
    }

    /// Lists each process's threads and children again, and reads its mappings.
    pub fn rescan(&mut self) {
        for key in self.tasks.live_keys() {
            let Some(handle) = self.tasks.process(key).open() else { continue };
            self.list_threads(key, &handle);
            handle.children().into_iter().for_each(|child| self.admit_tree(child));
            let process = self.tasks.process(key);
            if !process.awaits_exec {
                process.space.load(&handle);
            }
        }
    }

    /// Makes the present the start of the measurement.
    pub fn start_measuring(&mut self) {
        self.zero_ns = monotonic_ns();
        for key in self.tasks.live_keys() {
            if let Some(handle) = self.tasks.process(key).open() {
                self.take_baseline(key, &handle);
            }
        }
        self.cgroups.poll();
        self.has_started = true;
    }
}
