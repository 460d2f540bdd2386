//! Gathers the facts about the limits on a target.

use super::Extract;
use crate::findings::{Group, Limits, Place, Worker};
use crate::observe::Watched;
use crate::tasks::Key;
use std::rc::Rc;
use whycpu_linux::cgroup::{Cgroup, Throttling};
use whycpu_linux::process::Process;
use whycpu_profile::{Profile, Sampling};

impl Extract<'_> {
    pub(super) fn limits(&self, profile: &Profile, sampling: &Sampling) -> Limits {
        let tasks = &self.session.tasks;
        let mut leaves: Vec<Option<Rc<Cgroup>>> = Vec::new();
        let mut place_of = |thread: Key| {
            let leaf = &tasks.threads.get(&thread)?.cgroup;
            Some(leaves.iter().position(|known| known == leaf).unwrap_or_else(|| {
                leaves.push(leaf.clone());
                leaves.len() - 1
            }))
        };
        let mut workers = Vec::new();
        for (&key, activity) in self.threads.iter().zip(&sampling.threads) {
            let thread = &tasks.threads[&key];
            let member = &tasks.members[&thread.member];
            let place = place_of(key).unwrap_or(0);
            let first =
                self.members.first().filter(|_| member.parent.is_some()).map(|first| &tasks.members[first]);
            let homes = [Some(member), first]
                .map(|member| place_of(member?.main_thread?).filter(|&home| home != place));
            workers.push(Worker {
                label: profile.thread_label(activity.thread),
                cpu_ns: activity.cpu_ns().unwrap_or(0),
                waiting_ns: activity.waiting_ns.unwrap_or(0),
                is_real_time: matches!(
                    thread.policy,
                    libc::SCHED_FIFO | libc::SCHED_RR | libc::SCHED_DEADLINE
                ),
                nice: thread.nice,
                allowed_cpus: thread.look.allowed_cpus.clone(),
                place,
                process_place: homes[0],
                ancestor_place: homes[1],
            });
        }
        let machine = self.backdrops().and_then(|[first, last]| first.machine.zip(last.machine));
        Limits {
            duration_ns: self.duration_ns(),
            machine_cpus: self.session.cpus,
            machine_busy_ns: machine.map(|(first, last)| last.busy_ns.saturating_sub(first.busy_ns)),
            stolen_ns: machine.map_or(0, |(first, last)| last.stolen_ns.saturating_sub(first.stolen_ns)),
            places: leaves
                .iter()
                .map(|leaf| leaf.as_deref().map_or_else(Place::default, |leaf| self.place(leaf)))
                .collect(),
            cpuset: self.cpuset(&workers),
            workers,
        }
    }

    fn place(&self, leaf: &Cgroup) -> Place {
        let lineage: Vec<&Watched> = self.session.groups.lineage(leaf).collect();
        let group = |watched: &&Watched| {
            let changes = || watched.changes(self.time.start);
            let mut by_step = vec![(0, 0); self.steps()];
            for change in changes() {
                let (throttled, periods) = &mut by_step[self.step_of(change.time_ns)];
                (*throttled, *periods) =
                    (*throttled + change.own.throttled_periods, *periods + change.own.periods);
            }
            Group {
                path: watched.cgroup.path.to_string_lossy().into_owned(),
                version: watched.cgroup.version,
                quota: watched.quota,
                weight: watched.weight,
                has_controller: watched.has_controller,
                throttling: changes()
                    .map(|change| change.own)
                    .fold(Throttling::default(), std::ops::Add::add),
                throttled_by_any_ns: changes().map(|change| change.by_any_ns).sum(),
                by_step,
            }
        };
        Place {
            reaches_root: lineage.last().is_some_and(|top| top.is_machine_root),
            lineage: lineage.iter().map(group).collect(),
        }
    }

    /// The cgroup whose cpuset confines the busiest thread, and the CPUs that it allows.
    fn cpuset(&self, workers: &[Worker]) -> Option<(String, String)> {
        let (key, _) = self.threads.iter().zip(workers).max_by_key(|(_, worker)| worker.cpu_ns)?;
        let cpuset = self.session.tasks.threads[key].look.cpuset.as_ref()?;
        Some((cpuset.path.to_string_lossy().into_owned(), cpuset.cpuset()?))
    }

    pub(super) fn add_limits(&self, sampling: &mut Sampling, limits: &Limits) {
        sampling.quota_cpus = limits.quota_cpus();
        if let Some(group) = limits.quotas().max_by_key(|group| group.throttling.throttled_periods) {
            // A step that is shorter than the period may hold the end of none.
            let mut share = 0.0;
            let held = |&(throttled, periods): &(u64, u64)| {
                share = if periods > 0 {
                    throttled as f32 / periods as f32
                } else {
                    std::mem::take(&mut share) / 2.0
                };
                share
            };
            sampling.throttled = group.by_step.iter().map(held).collect();
        }
        let own = Process::open(std::process::id()).ok();
        let own = own.and_then(|own| self.session.groups.mounts.of_thread(&own, own.pid(), "cpu"));
        if let Some((overhead, own)) = sampling.overhead.as_mut().zip(own) {
            overhead.shares_quota = limits.quotas().any(|group| own.path.starts_with(&group.path));
        }
    }
}
