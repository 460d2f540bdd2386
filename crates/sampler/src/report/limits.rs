//! Gathers the facts about the limits on a target.

use super::extract::Extract;
use crate::findings::{CgroupChain, CgroupFacts, Limits, Neighbour, ThreadFacts};
use crate::keys::ThreadKey;
use crate::observe::WatchedCgroup;
use std::rc::Rc;
use whycpu_linux::cgroup::{Cgroup, Throttling};
use whycpu_linux::process::Process;
use whycpu_profile::{Profile, Sampling};

impl Extract<'_> {
    pub(super) fn limits(&self, profile: &Profile, sampling: &Sampling) -> Limits {
        let tasks = &self.tracker.tasks;
        let mut leaves: Vec<Option<Rc<Cgroup>>> = Vec::new();
        let mut chain_of = |thread: ThreadKey| {
            let leaf = &tasks.threads.get(&thread)?.scheduling.cgroup;
            Some(leaves.iter().position(|known| known == leaf).unwrap_or_else(|| {
                leaves.push(leaf.clone());
                leaves.len() - 1
            }))
        };
        let mut threads = Vec::new();
        for (&key, activity) in self.threads.iter().zip(&sampling.threads) {
            let thread = &tasks.threads[&key];
            let process = &tasks.processes[&thread.process];
            let chain = chain_of(key).unwrap_or(0);
            let first = self
                .processes
                .first()
                .filter(|_| process.parent.is_some())
                .map(|first| &tasks.processes[first]);
            let homes = [Some(process), first]
                .map(|process| chain_of(process?.main_thread?).filter(|&home| home != chain));
            threads.push(ThreadFacts {
                label: profile.thread_label(activity.thread),
                cpu_ns: activity.cpu_ns().unwrap_or(0),
                waiting_ns: activity.waiting_ns.unwrap_or(0),
                is_real_time: matches!(
                    thread.scheduling.policy,
                    libc::SCHED_FIFO | libc::SCHED_RR | libc::SCHED_DEADLINE
                ),
                nice: thread.scheduling.nice,
                allowed_cpus: thread.survey.allowed_cpus.clone(),
                chain,
                process_chain: homes[0],
                ancestor_chain: homes[1],
            });
        }
        let machine =
            self.steps.span(self.time.start).and_then(|[first, last]| first.machine.zip(last.machine));
        Limits {
            duration_ns: self.duration_ns(),
            machine_cpus: self.tracker.cpus,
            machine_busy_ns: machine.map(|(first, last)| last.busy_ns.saturating_sub(first.busy_ns)),
            stolen_ns: machine.map_or(0, |(first, last)| last.stolen_ns.saturating_sub(first.stolen_ns)),
            chains: leaves
                .iter()
                .map(|leaf| leaf.as_deref().map_or_else(CgroupChain::default, |leaf| self.chain(leaf)))
                .collect(),
            cpuset: self.cpuset(&threads),
            threads,
            neighbours: self.neighbours(),
        }
    }

    fn neighbours(&self) -> Vec<Neighbour> {
        let stretches =
            || self.tracker.neighbours.stretches.iter().filter(|(it, _)| it.end > self.time.start);
        let span_ns: u64 = stretches().map(|(stretch, _)| stretch.end - stretch.start).sum();
        let neighbours = stretches().flat_map(|(_, uses)| uses).map(|used| Neighbour {
            pid: used.pid,
            name: used.name.clone(),
            cores: used.cpu_ns as f64 / span_ns.max(1) as f64,
            cpu: used.cpu,
        });
        neighbours.collect()
    }

    fn chain(&self, leaf: &Cgroup) -> CgroupChain {
        let lineage: Vec<&WatchedCgroup> = self.tracker.cgroups.lineage(leaf).collect();
        let group = |watched: &&WatchedCgroup| {
            let changes = || watched.changes(self.time.start);
            let mut by_step = vec![(0, 0); self.step_count()];
            for change in changes() {
                let (throttled, periods) = &mut by_step[self.step_of(change.time_ns)];
                (*throttled, *periods) =
                    (*throttled + change.own.throttled_periods, *periods + change.own.periods);
            }
            CgroupFacts {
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
        CgroupChain {
            reaches_root: lineage.last().is_some_and(|top| top.is_machine_root),
            lineage: lineage.iter().map(group).collect(),
        }
    }

    /// The cgroup whose cpuset confines the busiest thread, and the CPUs that it allows.
    fn cpuset(&self, threads: &[ThreadFacts]) -> Option<(String, String)> {
        let (key, _) = self.threads.iter().zip(threads).max_by_key(|(_, facts)| facts.cpu_ns)?;
        let cpuset = self.tracker.tasks.threads[key].survey.cpuset.as_ref()?;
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
        let own = own.and_then(|own| self.tracker.cgroups.mounts.of_thread(&own, own.pid(), "cpu"));
        if let Some((overhead, own)) = sampling.overhead.as_mut().zip(own) {
            overhead.shares_quota = limits.quotas().any(|group| own.path.starts_with(&group.path));
        }
    }
}
