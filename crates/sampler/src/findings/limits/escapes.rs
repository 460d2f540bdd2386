//! Threads that their process's quota does not apply to.

use super::quota::{setting, used};
use crate::findings::facts::{Limits, ThreadFacts};
use crate::findings::wording::{cpus, some_threads};
use whycpu_linux::cgroup::Version;
use whycpu_profile::{Finding, FindingKind as Kind};

/// A thread that uses fewer cores does not matter to a limit.
const NOTABLE_CORES: f64 = 0.05;

pub fn of(limits: &Limits) -> Vec<Finding> {
    moved_out(limits).into_iter().chain(real_time(limits)).collect()
}

fn notable(limits: &Limits) -> impl Iterator<Item = &ThreadFacts> {
    limits.threads.iter().filter(|thread| limits.cores(thread.cpu_ns) >= NOTABLE_CORES)
}

fn moved_out(limits: &Limits) -> Option<Finding> {
    let missed = |thread: &ThreadFacts, home: Option<usize>| {
        limits.chains[home?].quotas().find(|(group, _)| !limits.chains[thread.chain].is_under(group))
    };
    // A child that has a limit of its own was put there on purpose.
    let escape = |thread: &ThreadFacts| {
        let as_child = || {
            missed(thread, thread.ancestor_chain).filter(|_| limits.chains[thread.chain].tightest().is_none())
        };
        missed(thread, thread.process_chain)
            .map(|limit| (limit, "its process"))
            .or_else(|| Some((as_child()?, "the process that started it")))
    };
    let escapees: Vec<&ThreadFacts> = notable(limits).filter(|thread| escape(thread).is_some()).collect();
    let first = escapees.iter().rev().max_by_key(|thread| thread.cpu_ns)?;
    let ((group, quota), owner) = escape(first)?;
    let text = format!(
        "{} used {} in the cgroup {}, outside the limit of {} on {owner} ({}). Write the PID to that group's \
         cgroup.procs, which moves every thread; its {} file moves only one.",
        some_threads(&first.label, escapees.len()),
        cpus(used(limits, escapees.iter().copied())),
        limits.chains[first.chain].lineage.first().map_or("of another namespace", |own| &own.path),
        cpus(quota.cpus()),
        setting(group, quota),
        if group.version == Version::V1 { "tasks" } else { "cgroup.threads" },
    );
    Some(Finding { kind: Kind::LimitEscaped, text })
}

fn real_time(limits: &Limits) -> Option<Finding> {
    let limit = |thread: &ThreadFacts| limits.chains[thread.chain].tightest();
    let exempt: Vec<&ThreadFacts> =
        notable(limits).filter(|thread| thread.is_real_time && limit(thread).is_some()).collect();
    let first = exempt.iter().rev().max_by_key(|thread| thread.cpu_ns)?;
    let (group, quota) = limit(first)?;
    let text = format!(
        "{} used {} under a real-time scheduling policy, which the limit of {} ({}) does not apply to. Use the normal \
         policy (`chrt --other --all-tasks -p 0 PID`), or cap real-time work with {}.",
        some_threads(&first.label, exempt.len()),
        cpus(used(limits, exempt.iter().copied())),
        cpus(quota.cpus()),
        setting(group, quota),
        if group.version == Version::V1 { "cpu.rt_runtime_us" } else { "kernel.sched_rt_runtime_us" },
    );
    Some(Finding { kind: Kind::LimitEscaped, text })
}
