//! Why a CPU limit does or does not bite.

mod escapes;
mod slack;
mod throttling;

pub use throttling::{hidden_throttling, is_biting};

use super::evidence::SHORTEST_NS;
use super::facts::{Group, Limits, Worker};
use super::scheduling::held_back_unseen;
use whycpu_linux::cgroup::{Quota, Version};
use whycpu_profile::Finding;

/// Nobody wonders why a target that wants fewer cores is not held back.
const BUSY_CORES: f64 = 0.4;

pub fn of(limits: &Limits) -> Vec<Finding> {
    let Some(place) = limits.busiest().map(|worker| &limits.places[worker.place]) else { return Vec::new() };
    let mut findings = Vec::new();
    for group in limits.quotas().filter(|group| is_biting(group)) {
        findings.extend(throttling::throttled(limits, group));
        findings.extend(throttling::oversized_pool(limits, group));
    }
    let hidden = hidden_throttling(limits, place);
    let is_held_unseen = hidden.is_some() || held_back_unseen(limits).is_some();
    findings.extend(hidden);

    let escapes = escapes::of(limits);
    let is_busy = limits.duration_ns >= SHORTEST_NS && (limits.demand() >= BUSY_CORES || is_held_unseen);
    findings.extend(if is_busy && escapes.is_empty() {
        slack::of(limits, place, is_held_unseen)
    } else {
        escapes
    });
    findings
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
