//! Why the target waits, where that is more than waiting for work.

mod blocked;
mod deadlock;
mod facts;
mod locks;
mod long_polls;
mod phrases;
mod suspects;
#[cfg(test)]
mod tests;

pub use facts::{Occupation, OwnFrame, ProcessFacts, Waiter, Waiting, Whereabouts};

use super::evidence::SHORTEST_NS;
use facts::Stay;
use locks::Contention;
use whycpu_profile::Finding;

/// A report has room for no more of each kind.
const MOST_OF_A_KIND: usize = 2;

/// Deadlocks, then contended locks, then blocked calls. A lock's finding tells of the call that its holder is in.
pub fn of(waiting: &Waiting) -> Vec<Finding> {
    let cycles = deadlock::cycles(waiting);
    let mut findings: Vec<_> =
        cycles.iter().take(MOST_OF_A_KIND).map(|cycle| deadlock::of_cycle(waiting, cycle)).collect();
    if waiting.duration_ns < SHORTEST_NS {
        return findings;
    }
    let mut contentions = locks::contentions(waiting);
    let is_in_cycle = |stay: &Stay| cycles.iter().flatten().any(|other| std::ptr::eq(other.1, stay.1));
    contentions.retain(|contention| !contention.stays.iter().any(is_in_cycle));
    let may_be_in_cycle =
        |it: &Contention| it.is_orphan() || contentions.iter().any(|other| it.is_held_behind(other));
    let orphans: Vec<&[Stay]> =
        contentions.iter().filter(|it| may_be_in_cycle(it)).map(|it| &*it.stays).collect();
    let inferred = deadlock::inferred(waiting, &orphans);
    let deadlocked = inferred.as_ref().map(|&(pid, _)| pid);
    findings.extend(inferred.map(|(_, finding)| finding));
    let others =
        contentions.iter().filter(|it| Some(it.stays[0].0.pid) != deadlocked || !may_be_in_cycle(it));
    findings.extend(others.take(MOST_OF_A_KIND).map(|contention| contention.finding(waiting)));
    let mut blocked = blocked::of(waiting);
    blocked.sort_by_key(|&(lost_ns, _)| std::cmp::Reverse(lost_ns));
    findings.extend(blocked.into_iter().take(MOST_OF_A_KIND).map(|(_, finding)| finding));
    findings
}
