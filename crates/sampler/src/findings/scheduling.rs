//! Why threads that are ready to run go without a CPU, where no quota is the cause.

use super::facts::Limits;
use super::limits::{hidden_throttling, is_biting};
use super::wording::{cpus, decimal, listed, percent, seconds};
use std::collections::{BTreeMap, BTreeSet};
use whycpu_linux::cgroup::count_cpus;
use whycpu_linux::machine::parse_cpu_list;
use whycpu_profile::{Finding, FindingKind as Kind};

/// Threads wait for a CPU now and then on any machine.
const WAITING_SHARE: f64 = 0.25;
const WAITING_CORES: f64 = 0.2;
const STOLEN_SHARE: f64 = 0.1;
/// So many neighbours are named, if each used a twentieth of a CPU.
const NAMED_NEIGHBOURS: usize = 3;
const NEIGHBOUR_CORES: f64 = 0.05;

/// What keeps the busiest thread to some of the machine's CPUs, as a clause.
pub fn confinement(limits: &Limits) -> Option<String> {
    let allowed =
        limits.busiest()?.allowed_cpus.as_ref().filter(|list| count_cpus(list) < limits.machine_cpus)?;
    let cause = match &limits.cpuset {
        Some((path, list)) if list == allowed => format!("cpuset.cpus in {path}"),
        _ => "its CPU affinity (taskset)".to_owned(),
    };
    Some(format!(
        "{cause} confines it to {} of the machine's {} CPUs (number {allowed})",
        count_cpus(allowed),
        limits.machine_cpus
    ))
}

/// The time that threads were ready to run and had no CPU, and their time on one, if the first is notable.
fn waiting(limits: &Limits) -> Option<(u64, u64)> {
    let waiting_ns: u64 = limits.threads.iter().map(|thread| thread.waiting_ns).sum();
    let cpu_ns: u64 = limits.threads.iter().map(|thread| thread.cpu_ns).sum();
    (limits.cores(waiting_ns) >= WAITING_CORES.max(limits.demand() * WAITING_SHARE))
        .then_some((waiting_ns, cpu_ns))
}

/// The share of their time that threads waited although CPUs stood idle, as they do under a hidden quota.
pub fn held_back_unseen(limits: &Limits) -> Option<String> {
    let (waiting_ns, cpu_ns) = waiting(limits)?;
    let has_idle_cpus = limits.cores(limits.machine_busy_ns?) < f64::from(limits.machine_cpus) - 0.5;
    let may_be_hidden =
        !limits.chains[limits.busiest()?.chain].reaches_root && !limits.quotas().any(is_biting);
    (has_idle_cpus && may_be_hidden && confinement(limits).is_none())
        .then(|| percent(waiting_ns, waiting_ns + cpu_ns))
}

pub fn contended(limits: &Limits) -> Option<Finding> {
    // The kernel counts a throttled thread as waiting too.
    if limits.quotas().any(is_biting)
        || limits.chains.iter().any(|chain| hidden_throttling(limits, chain).is_some())
    {
        return None;
    }
    let (waiting_ns, cpu_ns) = waiting(limits).filter(|_| held_back_unseen(limits).is_none())?;
    // Only its own cap, or its like, keeps a real-time thread waiting.
    limits.busiest().filter(|thread| !thread.is_real_time)?;
    let others = limits.machine_busy_ns.map(|busy_ns| limits.cores(busy_ns.saturating_sub(cpu_ns)));
    let cause = match (confinement(limits), others) {
        (Some(clause), _) => format!("{clause}. Give it more CPUs, or run less on those"),
        (None, Some(others)) if others >= WAITING_CORES => format!(
            "other processes used {} of the machine's {}. Move them away, or raise the target's weight",
            decimal(others),
            cpus(limits.machine_cpus.into())
        ),
        _ if limits.demand() <= limits.machine_cpus.into() => {
            "they become ready in bursts, or on the same CPU. Run fewer threads".to_owned()
        }
        _ => format!(
            "it wants {} and the machine has {}. Run fewer threads, or add CPUs",
            cpus(limits.demand()),
            limits.machine_cpus
        ),
    };
    let text = format!(
        "Threads waited for a CPU for {} of the time that they were ready to run ({} in all){}: {cause}.",
        percent(waiting_ns, waiting_ns + cpu_ns),
        seconds(waiting_ns),
        neighbours(limits).map_or(String::new(), |names| format!(", while {names}")),
    );
    Some(Finding { kind: Kind::Contended, text })
}

/// What the busiest other processes used of the CPUs that the target may run on, as a clause. Namesakes count as one.
fn neighbours(limits: &Limits) -> Option<String> {
    let allowed = limits.busiest()?.allowed_cpus.as_deref().and_then(parse_cpu_list);
    let mut by_name: BTreeMap<&str, (f64, BTreeSet<u32>)> = BTreeMap::new();
    for neighbour in &limits.neighbours {
        if neighbour.cpu.zip(allowed.as_ref()).is_none_or(|(cpu, allowed)| allowed.contains(&cpu)) {
            let (cores, pids) = by_name.entry(&neighbour.name).or_default();
            *cores += neighbour.cores;
            pids.insert(neighbour.pid);
        }
    }
    let mut busiest: Vec<_> =
        by_name.into_iter().filter(|(_, (cores, _))| *cores >= NEIGHBOUR_CORES).collect();
    busiest.sort_by(|(_, (a, _)), (_, (b, _))| b.total_cmp(a));
    listed(busiest.into_iter().take(NAMED_NEIGHBOURS).map(|(name, (cores, pids))| match pids.first() {
        Some(pid) if pids.len() == 1 => format!("{name} (PID {pid}) used {}", cpus(cores)),
        _ => format!("{name} ({} processes) used {}", pids.len(), cpus(cores)),
    }))
}

pub fn steal(limits: &Limits) -> Option<Finding> {
    let wanted_ns = limits.machine_busy_ns? + limits.stolen_ns;
    let matters = limits.demand() >= WAITING_CORES && limits.cores(limits.stolen_ns) >= STOLEN_SHARE / 2.0;
    (matters && limits.stolen_ns as f64 >= wanted_ns as f64 * STOLEN_SHARE).then(|| Finding {
        kind: Kind::Steal,
        text: format!(
            "The hypervisor withheld {} of the CPU time that this machine wanted ({} of steal time in /proc/stat). No \
             setting in here helps: look at the instance's CPU credits, or move it to a quieter host.",
            percent(limits.stolen_ns, wanted_ns),
            seconds(limits.stolen_ns),
        ),
    })
}
