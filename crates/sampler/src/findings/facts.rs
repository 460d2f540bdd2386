//! What the findings are drawn from, beside the profile.

use crate::stacks::SampledCall;
use rustc_hash::FxHashMap;
use whycpu_linux::cgroup::{Quota, Throttling, Version};
use whycpu_profile::{Id, Thread};

/// What the samples showed of the threads, and the profile does not keep.
#[derive(Default)]
pub struct Behaviour {
    /// For each thread, how many registers typically differ from one sample to the next.
    pub changed_registers: Vec<Option<u8>>,
    /// The CPU time of threads and processes that were never seen.
    pub unseen_ns: u64,
    /// Whether samples were taken in the kernel too.
    pub sees_kernel: bool,
    /// The system calls that samples fell in, by each sample's thread and time.
    pub calls: FxHashMap<(Id<Thread>, u64), SampledCall>,
    /// The page faults of the threads that had any.
    pub faults: FxHashMap<Id<Thread>, u64>,
    /// How often each thread that ran was put on a CPU, where the kernel tells.
    pub slices: FxHashMap<Id<Thread>, u64>,
    /// The thread that started each of those that were born meanwhile.
    pub starters: FxHashMap<Id<Thread>, Id<Thread>>,
}

/// A cgroup, and what its quota did during the measurement.
#[derive(Clone)]
pub struct CgroupFacts {
    pub path: String,
    pub version: Version,
    pub quota: Option<Quota>,
    pub weight: Option<u64>,
    pub has_controller: bool,
    pub throttling: Throttling,
    /// Its time throttled by any quota, even one that cannot be seen.
    pub throttled_by_any_ns: u64,
    /// Throttled periods and all periods, in each step.
    pub by_step: Vec<(u64, u64)>,
}

/// The cgroup that some of the target's threads run in, with its ancestors.
#[derive(Clone, Default)]
pub struct CgroupChain {
    /// Their cgroup and its visible ancestors, nearest first. Empty if not even their own can be seen.
    pub lineage: Vec<CgroupFacts>,
    /// Whether the last one is the root of the whole machine.
    pub reaches_root: bool,
}

impl CgroupChain {
    pub fn quotas(&self) -> impl Iterator<Item = (&CgroupFacts, Quota)> {
        self.lineage.iter().filter_map(|group| Some((group, group.quota?)))
    }

    pub fn tightest(&self) -> Option<(&CgroupFacts, Quota)> {
        self.quotas().min_by(|(_, a), (_, b)| a.cpus().total_cmp(&b.cpus()))
    }

    pub fn is_under(&self, group: &CgroupFacts) -> bool {
        self.lineage.iter().any(|own| own.path == group.path)
    }
}

/// A thread, as the scheduler sees it.
#[derive(Clone, Default)]
pub struct ThreadFacts {
    pub label: String,
    pub cpu_ns: u64,
    pub waiting_ns: u64,
    pub is_real_time: bool,
    pub nice: i32,
    pub allowed_cpus: Option<String>,
    /// An index into [`Limits::chains`].
    pub chain: usize,
    /// The chain of its process's main thread, if that is another.
    pub process_chain: Option<usize>,
    /// The chain of the process that its own descends from, if that is another.
    pub ancestor_chain: Option<usize>,
}

/// A process outside the target, and what it used while the target waited for CPUs.
#[derive(Clone)]
pub struct Neighbour {
    pub pid: u32,
    pub name: String,
    pub cores: f64,
    /// The CPU that it ran on, where that is known.
    pub cpu: Option<u32>,
}

/// All that bears on how much CPU the target gets.
#[derive(Clone, Default)]
pub struct Limits {
    pub duration_ns: u64,
    pub machine_cpus: u32,
    pub machine_busy_ns: Option<u64>,
    pub stolen_ns: u64,
    pub chains: Vec<CgroupChain>,
    pub threads: Vec<ThreadFacts>,
    /// The path and the CPUs of the cpuset that the busiest thread is in.
    pub cpuset: Option<(String, String)>,
    /// A process may be listed several times.
    pub neighbours: Vec<Neighbour>,
}

impl Limits {
    pub fn cores(&self, time_ns: u64) -> f64 {
        time_ns as f64 / self.duration_ns.max(1) as f64
    }

    /// The cores that the target used or waited for.
    pub fn demand(&self) -> f64 {
        self.cores(self.threads.iter().map(|thread| thread.cpu_ns + thread.waiting_ns).sum())
    }

    pub fn busiest(&self) -> Option<&ThreadFacts> {
        self.threads.iter().rev().max_by_key(|thread| thread.cpu_ns)
    }

    /// The threads in `group` or below it.
    pub fn under<'a>(&'a self, group: &'a CgroupFacts) -> impl Iterator<Item = &'a ThreadFacts> {
        self.threads.iter().filter(|thread| self.chains[thread.chain].is_under(group))
    }

    /// Each cgroup with a quota over some thread, once.
    pub fn quotas(&self) -> impl Iterator<Item = &CgroupFacts> {
        let mut groups: Vec<&CgroupFacts> =
            self.chains.iter().flat_map(CgroupChain::quotas).map(|(group, _)| group).collect();
        groups.sort_by_key(|group| &group.path);
        groups.dedup_by_key(|group| &group.path);
        groups.into_iter()
    }

    /// The most CPUs that quotas mean the target's processes to have together.
    pub fn quota_cpus(&self) -> Option<f64> {
        let home = |thread: &ThreadFacts| {
            thread
                .ancestor_chain
                .or(thread.process_chain)
                .filter(|&home| self.chains[home].tightest().is_some())
                .unwrap_or(thread.chain)
        };
        let mut homes: Vec<usize> = self.threads.iter().map(home).collect();
        homes.sort_unstable();
        homes.dedup();
        let mut tightest =
            homes.iter().map(|&home| self.chains[home].tightest()).collect::<Option<Vec<_>>>()?;
        tightest.sort_by_key(|(group, _)| &group.path);
        tightest.dedup_by_key(|(group, _)| &group.path);
        let sum: f64 = tightest.iter().map(|(_, quota)| quota.cpus()).sum();
        let shared = self.chains[*homes.first()?]
            .quotas()
            .filter(|(group, _)| homes.iter().all(|&home| self.chains[home].is_under(group)));
        Some(shared.map(|(_, quota)| quota.cpus()).fold(sum, f64::min))
    }
}
