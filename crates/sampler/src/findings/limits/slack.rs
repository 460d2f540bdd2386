//! Why no limit holds a busy target back.

use super::quota::{quota_file, setting, used};
use super::throttling::is_biting;
use crate::findings::facts::{CgroupChain, CgroupFacts, Limits};
use crate::findings::scheduling::{confinement, held_back_unseen};
use crate::findings::wording::cpus;
use whycpu_linux::cgroup::{Quota, Version, count_cpus};
use whycpu_profile::{Finding, FindingKind as Kind};

pub fn of(limits: &Limits, chain: &CgroupChain, is_held_unseen: bool) -> Vec<Finding> {
    let findings = match chain.tightest() {
        Some((group, quota)) => vec![
            burst(limits, group, quota),
            out_of_reach(limits, group, quota),
            is_held_unseen.then(|| no_quota(limits, chain)),
        ],
        None => vec![weight(limits, chain), Some(no_quota(limits, chain))],
    };
    findings.into_iter().flatten().collect()
}

fn burst(limits: &Limits, group: &CgroupFacts, quota: Quota) -> Option<Finding> {
    let file = if group.version == Version::V1 { "cpu.cfs_burst_us" } else { "cpu.max.burst" };
    (quota.burst_us > 0 && group.throttling.bursts > 0).then(|| Finding {
        kind: Kind::LimitNotACap,
        text: format!(
            "The limit of {} ({}) was exceeded in {} of {} periods, because {file} {} lets the group \
             spend time that it has saved up; the mean was {}. Set {file} to 0 for a cap in every period.",
            cpus(quota.cpus()),
            setting(group, quota),
            group.throttling.bursts,
            group.throttling.periods,
            quota.burst_us,
            cpus(used(limits, limits.under(group))),
        ),
    })
}

fn out_of_reach(limits: &Limits, group: &CgroupFacts, quota: Quota) -> Option<Finding> {
    let allowed = limits.cpuset.as_ref().map_or(limits.machine_cpus, |(_, list)| count_cpus(list));
    (quota.cpus() >= f64::from(allowed) && !is_biting(group)).then(|| Finding {
        kind: Kind::LimitNotACap,
        text: format!(
            "The limit of {} ({}) can never bite, because the target has only {} to run on. Lower {} to cap it.",
            cpus(quota.cpus()),
            setting(group, quota),
            cpus(allowed.into()),
            quota_file(group.version),
        ),
    })
}

fn weight(limits: &Limits, chain: &CgroupChain) -> Option<Finding> {
    let lowered = |group: &CgroupFacts| {
        let (file, usual) =
            if group.version == Version::V1 { ("cpu.shares", 1024) } else { ("cpu.weight", 100) };
        group
            .weight
            .filter(|&weight| weight != usual)
            .map(|weight| format!("{file} {weight} in {}", group.path))
    };
    let nice = limits
        .busiest()
        .map(|thread| thread.nice)
        .filter(|&nice| nice > 0)
        .map(|nice| format!("nice {nice}"));
    let settings: Vec<String> = chain.lineage.iter().find_map(lowered).into_iter().chain(nice).collect();
    (!settings.is_empty()).then(|| Finding {
        kind: Kind::LimitNotACap,
        text: format!(
            "The target has {}, and still used {}. A weight only divides CPUs that others want too, and caps nothing; \
             for a cap, set {}.",
            settings.join(" and "),
            cpus(used(limits, &limits.threads)),
            chain.lineage.first().map_or("a cgroup's CPU quota", |group| quota_file(group.version)),
        ),
    })
}

fn no_quota(limits: &Limits, chain: &CgroupChain) -> Finding {
    let confined = confinement(limits).map_or(String::new(), |clause| format!(" But {clause}."));
    let Some(own) = chain.lineage.first().filter(|_| chain.reaches_root) else {
        let seen = match chain.lineage.first() {
            None => "The target's cgroup is not mounted here, so its limits cannot be seen".to_owned(),
            Some(own) => format!(
                "The ancestors of the cgroup {} are hidden from here, as in a container, and one of \
                 them may set a limit",
                own.path
            ),
        };
        let sign = held_back_unseen(limits).map_or(String::new(), |share| {
            format!(
                " Threads waited for {share} of their time while CPUs stood idle, as they do when throttled."
            )
        });
        return Finding {
            kind: Kind::LimitNotVisible,
            text: format!("{seen}.{sign} Run whycpu on the host to be sure.{confined}"),
        };
    };
    let remedy = match chain.lineage.iter().rfind(|group| !group.has_controller) {
        Some(bare) => format!(
            "The cpu controller is not enabled for {}, so no limit can be set there; write +cpu to \
             cgroup.subtree_control in its parent, then set cpu.max",
            bare.path
        ),
        None if chain.lineage.len() == 1 => {
            format!("For a cap, move it to a cgroup with {}", quota_file(own.version))
        }
        None => format!(
            "For a cap, set {} there (CPUQuota= in systemd, --cpus in Docker)",
            quota_file(own.version)
        ),
    };
    let groups = if chain.lineage.len() == 1 {
        "it is in the root cgroup".to_owned()
    } else {
        format!("its cgroup {} has no quota, nor has any ancestor", own.path)
    };
    Finding { kind: Kind::NoLimit, text: format!("No CPU limit applies: {groups}. {remedy}.{confined}") }
}
