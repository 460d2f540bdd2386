//! Takes running processes into a session.

use crate::scope::Newcomer;
use crate::series::Times;
use crate::tasks::{Key, Member};
use crate::{Scope, Session};
use whycpu_linux::machine::monotonic_ns;
use whycpu_linux::process::{Process, Stat};
use whycpu_linux::usage::since_boot_ns;

/// When a process or a thread started, on the monotonic clock and to a tick.
pub(super) fn birth_ns(stat: &Stat) -> u64 {
    monotonic_ns().saturating_sub(since_boot_ns().saturating_sub(stat.started_ns))
}

impl Session {
    /// Admits a process with its descendants.
    pub(crate) fn admit_tree(&mut self, pid: u32) {
        let mut pending = vec![pid];
        while let Some(pid) = pending.pop() {
            if let Some((_, process)) = self.admit(pid) {
                pending.extend(process.children());
            }
        }
    }

    pub(crate) fn admit_newcomer(&mut self, Newcomer { pid, used }: Newcomer) {
        let Some((stretch, cpu_ns)) = used else { return self.admit_tree(pid) };
        if let Some((key, _)) = self.admit(pid) {
            let member = self.tasks.member(key);
            if member.reading != Times::default() {
                member.usage.push(stretch, Times { cpu_ns, ..Times::default() });
            }
        }
    }

    fn admit(&mut self, pid: u32) -> Option<(Key, Process)> {
        if self.tasks.live.contains_key(&pid) || pid == std::process::id() {
            return None;
        }
        let process = Process::open(pid).ok()?;
        let stat = process.stat().ok().filter(|stat| !stat.has_exited())?;
        let born_ns = birth_ns(&stat);
        let key = self.tasks.add_member(Member {
            pid,
            started_ns: Some(stat.started_ns),
            parent: self.tasks.live.get(&stat.parent).copied(),
            name: stat.name,
            user: process.status().ok().map(|status| status.uid),
            polled_ns: born_ns,
            stack_start: stat.stack_start,
            awaits_exec: matches!(self.scope, Scope::Launched(launched) if launched == pid),
            ..Member::default()
        });
        self.list_threads(key, &process);
        let cgroup = self.groups.of_thread(&process, pid);
        for thread in self.tasks.member(key).live.values().copied().collect::<Vec<_>>() {
            self.tasks.thread(thread).cgroup.clone_from(&cgroup);
        }
        // All that a young process has used falls within the session, and the next reading will find it.
        let is_young = born_ns >= self.zero_ns && monotonic_ns() - born_ns < 2_000_000_000;
        if !is_young && !self.backdrops.is_empty() {
            self.take_baseline(key, &process);
        }
        Some((key, process))
    }

    /// Makes the present the start of the session.
    pub(crate) fn rebase(&mut self) {
        // Threads and children that were born during the attaching, to a parent that had no event yet.
        for key in self.tasks.live_keys() {
            let Some(process) = self.tasks.member(key).open() else { continue };
            self.list_threads(key, &process);
            process.children().into_iter().for_each(|child| self.admit_tree(child));
            let member = self.tasks.member(key);
            if !member.awaits_exec {
                member.load_space(&process);
            }
        }
        self.cover();
        self.zero_ns = monotonic_ns();
        for key in self.tasks.live_keys() {
            if let Some(process) = self.tasks.member(key).open() {
                self.take_baseline(key, &process);
            }
        }
        self.groups.poll();
    }
}
