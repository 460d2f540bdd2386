//! Threads that each wait for a lock that the next one holds.

use super::facts::{Stay, Waiting};
use super::phrases::{function, main_place, subject, waiters_of};
use crate::waiting::{Holder, LockId};
use rustc_hash::{FxHashMap, FxHashSet};
use whycpu_profile::{Finding, FindingKind};

/// A cycle that a timeout will break must have lasted so long.
const TIMED_CYCLE_NS: u64 = 500_000_000;
/// A sentence names no more threads.
const MOST_NAMED: usize = 5;

/// The waits for locks that still go on.
fn ongoing(waiting: &Waiting) -> impl Iterator<Item = Stay<'_>> {
    waiting.stays().filter(|(_, it)| it.ongoing.is_some() && it.lock().is_some())
}

/// The cycles among the locks that record their holders. In each, all threads were blocked at one time.
pub fn cycles(waiting: &Waiting) -> Vec<Vec<Stay<'_>>> {
    let stuck: FxHashMap<u32, Stay> = ongoing(waiting).filter_map(|stay| Some((stay.0.tid?, stay))).collect();
    let is_alone = |pid: u32| waiting.waiters.iter().filter(|waiter| waiter.pid == pid).count() == 1;
    let holder = |tid: &u32| match &stuck.get(tid)?.1.lock()?.holder {
        &Holder::Thread(tid) => Some(tid),
        Holder::Process(process) => Some(process.pid).filter(|&pid| is_alone(pid)),
        _ => None,
    };
    let (mut visited, mut cycles) = (FxHashSet::default(), Vec::new());
    for start in ongoing(waiting).filter_map(|(waiter, _)| waiter.tid) {
        let path: Vec<u32> =
            std::iter::successors(Some(start), holder).take_while(|&tid| visited.insert(tid)).collect();
        let closing = path.last().and_then(holder).and_then(|next| path.iter().position(|&tid| tid == next));
        let cycle: Vec<Stay> =
            closing.iter().flat_map(|&first| &path[first..]).map(|tid| stuck[tid]).collect();
        let spans = || cycle.iter().filter_map(|(_, it)| it.ongoing.as_ref());
        let together = spans().map(|it| it.end).min().zip(spans().map(|it| it.start).max());
        let is_timed = cycle.iter().any(|(_, it)| it.lock().is_some_and(|lock| lock.has_timeout));
        if together.is_some_and(|(end, start)| end > start + if is_timed { TIMED_CYCLE_NS } else { 0 }) {
            cycles.push(cycle);
        }
    }
    cycles
}

pub fn of_cycle(waiting: &Waiting, cycle: &[Stay]) -> Finding {
    let lock_of = |stay: &Stay| stay.1.lock().map(|lock| lock.id.clone());
    let locks: Vec<_> = cycle.iter().map(lock_of).collect();
    let behind =
        ongoing(waiting).filter(|stay| locks.contains(&lock_of(stay))).count().saturating_sub(cycle.len());
    let behind = match behind {
        0 => String::new(),
        1 => " One more thread waits behind.".to_owned(),
        more => format!(" {more} more threads wait behind."),
    };
    let text = if let [(waiter, occupation)] = cycle {
        format!(
            "Deadlock: {} waits{} for a lock that it holds itself.{behind} Release it first, or make it recursive.",
            waiter.label,
            function("in", &occupation.place)
        )
    } else {
        let steps =
            cycle.iter().zip(cycle.iter().cycle().skip(1)).take(MOST_NAMED).map(|((_, own), (next, _))| {
                format!("waits{} for a lock held by {}", function("in", &own.place), next.label)
            });
        let rest = if cycle.len() > MOST_NAMED {
            format!(", and so on round {} threads", cycle.len())
        } else {
            String::new()
        };
        format!(
            "Deadlock: {} {}{rest}.{behind} Take these locks in one order everywhere.",
            cycle[0].0.label,
            steps.collect::<Vec<_>>().join(", which ")
        )
    };
    Finding { kind: FindingKind::Deadlock, text }
}

/// A deadlock among locks that do not record their holders: several have been waited for throughout, and nothing else
/// in the process is stuck that might hold them. `orphans` has the waits for each lock without a likely holder.
pub fn inferred(waiting: &Waiting, orphans: &[&[Stay]]) -> Option<(u32, Finding)> {
    let is_stuck = |(_, it): &Stay| {
        let is_endless =
            it.lock().is_some_and(|lock| !lock.has_timeout && !matches!(lock.id, LockId::File(_)));
        is_endless && it.ongoing.is_some() && 2 * it.long_ns > waiting.duration_ns
    };
    let mut stuck: Vec<&[Stay]> =
        orphans.iter().copied().filter(|stays| stays.iter().all(is_stuck)).collect();
    let pid = stuck.first()?.first()?.0.pid;
    stuck.retain(|stays| stays[0].0.pid == pid);
    let may_hold = |(waiter, it): Stay| {
        waiter.pid == pid
            && it.blocker().is_some()
            && !it.is_main_at_rest()
            && 2 * it.long_ns > waiting.duration_ns
    };
    if stuck.len() < 2 || waiting.stays().any(may_hold) {
        return None;
    }
    let parts = stuck.iter().take(MOST_NAMED).enumerate().filter_map(|(index, stays)| {
        let who = subject(&waiters_of(stays), ["waits", "wait"]);
        let which = if index == 0 { "one lock" } else { "another" };
        Some(format!("{who}{} for {which}", function("in", main_place(stays)?)))
    });
    let text = format!(
        "Probably a deadlock: {}, and none of them has moved. These locks do not all record their holders, so the cycle \
         cannot be read. Check that they are taken in one order everywhere.",
        parts.collect::<Vec<_>>().join(", ")
    );
    Some((pid, Finding { kind: FindingKind::Deadlock, text }))
}
