//! Why a CPU limit does or does not bite.

mod escapes;
mod quota;
mod slack;
mod throttling;

pub use throttling::{hidden_throttling, is_biting};

use super::evidence::SHORTEST_NS;
use super::facts::Limits;
use super::scheduling::held_back_unseen;
use whycpu_profile::Finding;

/// Nobody wonders why a target that wants fewer cores is not held back.
const BUSY_CORES: f64 = 0.4;

pub fn of(limits: &Limits) -> Vec<Finding> {
    let Some(chain) = limits.busiest().map(|thread| &limits.chains[thread.chain]) else { return Vec::new() };
    let mut findings = Vec::new();
    for group in limits.quotas().filter(|group| is_biting(group)) {
        findings.extend(throttling::throttled(limits, group));
        findings.extend(throttling::oversized_pool(limits, group));
    }
    let hidden = hidden_throttling(limits, chain);
    let is_held_unseen = hidden.is_some() || held_back_unseen(limits).is_some();
    findings.extend(hidden);

    let escapes = escapes::of(limits);
    let is_busy = limits.duration_ns >= SHORTEST_NS && (limits.demand() >= BUSY_CORES || is_held_unseen);
    findings.extend(if is_busy && escapes.is_empty() {
        slack::of(limits, chain, is_held_unseen)
    } else {
        escapes
    });
    findings
}
