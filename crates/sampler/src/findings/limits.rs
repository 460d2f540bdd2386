//! Why a CPU limit does or does not bite.

use super::facts::{Group, Limits, Place, Worker};
use super::scheduling::{confinement, held_back_unseen};
use super::{cpus, percent, seconds, some_threads};
use whycpu_linux::cgroup::{Quota, Version, count_cpus};
use whycpu_profile::{Finding, FindingKind as Kind};

/// A quota that runs out in fewer of its periods does little harm.
const THROTTLED_SHARE: f64 = 0.1;
/// Nobody wonders why a target that wants fewer cores is not held back.
const BUSY_CORES: f64 = 0.4;
/// A thread that uses fewer cores does not matter to a limit.
const NOTABLE_CORES: f64 = 0.05;

pub fn of(limits: &Limits) -> Vec<Finding> {
    let Some(place) = limits.busiest().map(|worker| &limits.places[worker.place]) else { return Vec::new() };
    let mut findings = Vec::new();
    for group in limits.quotas().filter(|group| is_biting(group)) {
        findings.extend([throttled(limits, group), oversized_pool(limits, group)].into_iter().flatten());
    }
    let hidden = hidden_throttling(limits, place);
    let is_held_unseen = hidden.is_some() || held_back_unseen(limits).is_some();
    let escapes: Vec<Finding> = [moved_out(limits), real_time(limits)].into_iter().flatten().collect();
    let wonders = escapes.is_empty() && (limits.demand() >= BUSY_CORES || is_held_unseen);
    findings.extend(hidden.into_iter().chain(escapes));
    if wonders {
        findings.extend(
            match place.tightest() {
                Some((group, quota)) => [burst(limits, group, quota), out_of_reach(limits, group, quota)],
                None => [weight(limits, place), None],
            }
            .into_iter()
            .flatten(),
        );
        findings.extend((place.tightest().is_none() || is_held_unseen).then(|| no_quota(limits, place)));
    }
    findings
}

pub fn is_biting(group: &Group) -> bool {
    let (throttled, periods) = (group.throttling.throttled_periods, group.throttling.periods);
    throttled >= 2 && throttled as f64 >= periods as f64 * THROTTLED_SHARE
}

fn quota_file(version: Version) -> &'static str {
    if version == Version::V1 { "cpu.cfs_quota_us" } else { "cpu.max" }
}

fn setting(group: &Group, Quota { quota_us, period_us, .. }: Quota) -> String {
    match group.version {
        Version::V1 => {
            format!("cpu.cfs_quota_us {quota_us} of cpu.cfs_period_us {period_us} in {}", group.path)
        }
        Version::V2 => format!("cpu.max \"{quota_us} {period_us}\" in {}", group.path),
    }
}

fn used<'a>(limits: &Limits, workers: impl IntoIterator<Item = &'a Worker>) -> f64 {
    limits.cores(workers.into_iter().map(|worker| worker.cpu_ns).sum())
}

fn throttled(limits: &Limits, group: &Group) -> Option<Finding> {
    let (quota, counts) = (group.quota?, group.throttling);
    let busiest = limits.under(group).max_by_key(|worker| worker.cpu_ns)?;
    let cores = used(limits, limits.under(group));
    // A neighbour's appetite does not hold back a target that wants nothing.
    if limits.cores(limits.under(group).map(|worker| worker.cpu_ns + worker.waiting_ns).sum()) < 0.005 {
        return None;
    }
    let lineage = &limits.places[busiest.place].lineage;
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

fn oversized_pool(limits: &Limits, group: &Group) -> Option<Finding> {
    let quota = group.quota?;
    // A thread that is ready to run for this much of the time competes for the quota in most periods.
    let is_eager = |worker: &&Worker| limits.cores(worker.cpu_ns + worker.waiting_ns) >= 0.25;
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
pub fn hidden_throttling(limits: &Limits, place: &Place) -> Option<Finding> {
    let throttled_ns = place.lineage.iter().map(|group| group.throttled_by_any_ns).max()?;
    let is_hidden = !place.reaches_root && !place.lineage.iter().any(is_biting);
    (is_hidden && limits.cores(throttled_ns) >= THROTTLED_SHARE).then(|| Finding {
        kind: Kind::Throttled,
        text: format!(
            "Throttled for {} in {} (cpu.stat.local) by the limit of a cgroup above those that can be seen from here, \
             and got {}. Run whycpu on the host to see which; in Kubernetes, look at the pod's limit.",
            seconds(throttled_ns),
            seconds(limits.duration_ns),
            cpus(used(limits, &limits.workers)),
        ),
    })
}

fn notable(limits: &Limits) -> impl Iterator<Item = &Worker> {
    limits.workers.iter().filter(|worker| limits.cores(worker.cpu_ns) >= NOTABLE_CORES)
}

fn moved_out(limits: &Limits) -> Option<Finding> {
    let missed = |worker: &Worker, home: Option<usize>| {
        limits.places[home?].quotas().find(|(group, _)| !limits.places[worker.place].is_under(group))
    };
    // A child that has a limit of its own was put there on purpose.
    let escape = |worker: &Worker| {
        let as_child = || {
            missed(worker, worker.ancestor_place).filter(|_| limits.places[worker.place].tightest().is_none())
        };
        missed(worker, worker.process_place)
            .map(|limit| (limit, "its process"))
            .or_else(|| Some((as_child()?, "the process that started it")))
    };
    let escapees: Vec<&Worker> = notable(limits).filter(|worker| escape(worker).is_some()).collect();
    let first = escapees.iter().rev().max_by_key(|worker| worker.cpu_ns)?;
    let ((group, quota), owner) = escape(first)?;
    let text = format!(
        "{} used {} in the cgroup {}, outside the limit of {} on {owner} ({}). Write the PID to that group's \
         cgroup.procs, which moves every thread; its {} file moves only one.",
        some_threads(&first.label, escapees.len()),
        cpus(used(limits, escapees.iter().copied())),
        limits.places[first.place].lineage.first().map_or("of another namespace", |own| &own.path),
        cpus(quota.cpus()),
        setting(group, quota),
        if group.version == Version::V1 { "tasks" } else { "cgroup.threads" },
    );
    Some(Finding { kind: Kind::LimitEscaped, text })
}

fn real_time(limits: &Limits) -> Option<Finding> {
    let limit = |worker: &Worker| limits.places[worker.place].tightest();
    let exempt: Vec<&Worker> =
        notable(limits).filter(|worker| worker.is_real_time && limit(worker).is_some()).collect();
    let first = exempt.iter().rev().max_by_key(|worker| worker.cpu_ns)?;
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

fn burst(limits: &Limits, group: &Group, quota: Quota) -> Option<Finding> {
    let file = if group.version == Version::V1 { "cpu.cfs_burst_us" } else { "cpu.max.burst" };
    (quota.burst_us > 0 && group.throttling.bursts > 0).then(|| Finding {
        kind: Kind::LimitNotACap,
        text: format!(
            "The limit of {} ({}) was exceeded in {} of {} periods, because {file} {} lets the group spend time that it \
             has saved up; the mean was {}. Set {file} to 0 for a cap in every period.",
            cpus(quota.cpus()),
            setting(group, quota),
            group.throttling.bursts,
            group.throttling.periods,
            quota.burst_us,
            cpus(used(limits, limits.under(group))),
        ),
    })
}

fn out_of_reach(limits: &Limits, group: &Group, quota: Quota) -> Option<Finding> {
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

fn weight(limits: &Limits, place: &Place) -> Option<Finding> {
    let lowered = |group: &Group| {
        let (file, usual) =
            if group.version == Version::V1 { ("cpu.shares", 1024) } else { ("cpu.weight", 100) };
        group
            .weight
            .filter(|&weight| weight != usual)
            .map(|weight| format!("{file} {weight} in {}", group.path))
    };
    let nice = limits
        .busiest()
        .map(|worker| worker.nice)
        .filter(|&nice| nice > 0)
        .map(|nice| format!("nice {nice}"));
    let settings: Vec<String> = place.lineage.iter().find_map(lowered).into_iter().chain(nice).collect();
    (!settings.is_empty()).then(|| Finding {
        kind: Kind::LimitNotACap,
        text: format!(
            "The target has {}, and still used {}. A weight only divides CPUs that others want too, and caps nothing; \
             for a cap, set {}.",
            settings.join(" and "),
            cpus(used(limits, &limits.workers)),
            place.lineage.first().map_or("a cgroup's CPU quota", |group| quota_file(group.version)),
        ),
    })
}

fn no_quota(limits: &Limits, place: &Place) -> Finding {
    let confined = confinement(limits).map_or(String::new(), |clause| format!(" But {clause}."));
    let Some(own) = place.lineage.first().filter(|_| place.reaches_root) else {
        let seen = match place.lineage.first() {
            None => "The target's cgroup is not mounted here, so its limits cannot be seen".to_owned(),
            Some(own) => format!(
                "The ancestors of the cgroup {} are hidden from here, as in a container, and one of them may set a limit",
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
    let remedy = match place.lineage.iter().rfind(|group| !group.has_controller) {
        Some(bare) => format!(
            "The cpu controller is not enabled for {}, so no limit can be set there; write +cpu to cgroup.subtree_control \
             in its parent, then set cpu.max",
            bare.path
        ),
        None if place.lineage.len() == 1 => {
            format!("For a cap, move it to a cgroup with {}", quota_file(own.version))
        }
        None => format!(
            "For a cap, set {} there (CPUQuota= in systemd, --cpus in Docker)",
            quota_file(own.version)
        ),
    };
    let groups = if place.lineage.len() == 1 {
        "it is in the root cgroup".to_owned()
    } else {
        format!("its cgroup {} has no quota, nor has any ancestor", own.path)
    };
    Finding { kind: Kind::NoLimit, text: format!("No CPU limit applies: {groups}. {remedy}.{confined}") }
}
