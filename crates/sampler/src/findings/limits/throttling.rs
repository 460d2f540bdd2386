//! A quota that holds the target back.

use super::quota::{quota_file, setting, used};
use crate::findings::facts::{CgroupChain, CgroupFacts, Limits, ThreadFacts};
use crate::findings::wording::{cpus, percent, seconds};
use whycpu_profile::{Finding, FindingKind as Kind};

/// A quota that runs out in fewer of its periods does little harm.
const THROTTLED_SHARE: f64 = 0.1;

pub fn is_biting(group: &CgroupFacts) -> bool {
    let (throttled, periods) = (group.throttling.throttled_periods, group.throttling.periods);
    throttled >= 2 && throttled as f64 >= periods as f64 * THROTTLED_SHARE
}

pub fn throttled(limits: &Limits, group: &CgroupFacts) -> Option<Finding> {
    let (quota, counts) = (group.quota?, group.throttling);
    let busiest = limits.under(group).max_by_key(|thread| thread.cpu_ns)?;
    let cores = used(limits, limits.under(group));
    // A neighbour's appetite does not hold back a target that wants nothing.
    if limits.cores(limits.under(group).map(|thread| thread.cpu_ns + thread.waiting_ns).sum()) < 0.005 {
        return None;
    }
    let lineage = &limits.chains[busiest.chain].lineage;
    let whose = match lineage.iter().position(|own| own.path == group.path)? {
        0 => "its own cgroup's",
        1 => "the parent group's",
        _ => "an ancestor group's",
    };
    let mut text = format!(
        "Throttled in {} of periods by {whose} limit of {} ({}), for {} in all.",
        percent(counts.throttled_periods, counts.periods),
        cpus(quota.cpus()),
        setting(group, quota),
        seconds(counts.throttled_ns),
    );
    if lineage[0].path != group.path {
        text += &format!(" The cpu.stat of its own cgroup, {}, does not show this.", lineage[0].path);
    }
    if cores < 0.7 * quota.cpus() * counts.throttled_periods as f64 / counts.periods as f64 {
        text += &format!(
            " The target used only {}; other processes under that limit spent the rest.",
            cpus(cores)
        );
    }
    text += &format!(" Raise {} there, or do less work.", quota_file(group.version));
    Some(Finding { kind: Kind::Throttled, text })
}

pub fn oversized_pool(limits: &Limits, group: &CgroupFacts) -> Option<Finding> {
    let quota = group.quota?;
    // A thread that is ready to run for this much of the time competes for the quota in most periods.
    let is_eager = |thread: &&ThreadFacts| limits.cores(thread.cpu_ns + thread.waiting_ns) >= 0.25;
    let threads = limits.under(group).filter(is_eager).count();
    let fitting = quota.cpus().ceil();
    if (threads as f64) <= fitting || (threads as f64) < 1.5 * quota.cpus() {
        return None;
    }
    let at_once = (threads as u32).min(limits.machine_cpus).max(1);
    let (spent_us, period_ms) = (quota.quota_us / u64::from(at_once), quota.period_us / 1000);
    let text = format!(
        "{threads} busy threads share a limit of {} on a machine with {}. They can spend it in the first {} ms of \
         each {period_ms} ms period, and then all stall. Size the pool to the quota, here {fitting} at most \
         (GOMAXPROCS, -XX:ActiveProcessorCount, OMP_NUM_THREADS or the program's own setting).",
        cpus(quota.cpus()),
        cpus(limits.machine_cpus.into()),
        spent_us.div_ceil(1000),
    );
    Some(Finding { kind: Kind::OversizedPool, text })
}

/// Throttling that no visible quota explains.
pub fn hidden_throttling(limits: &Limits, chain: &CgroupChain) -> Option<Finding> {
    let throttled_ns = chain.lineage.iter().map(|group| group.throttled_by_any_ns).max()?;
    let is_hidden = !chain.reaches_root && !chain.lineage.iter().any(is_biting);
    (is_hidden && limits.cores(throttled_ns) >= THROTTLED_SHARE).then(|| Finding {
        kind: Kind::Throttled,
        text: format!(
            "Throttled for {} in {} (cpu.stat.local) by the limit of a cgroup above those that can be seen from here, \
             and got {}. Run whycpu on the host to see which; in Kubernetes, look at the pod's limit.",
            seconds(throttled_ns),
            seconds(limits.duration_ns),
            cpus(used(limits, &limits.threads)),
        ),
    })
}
