//! Conclusions, as pure functions of what was observed.

#[cfg(test)]
mod activity_tests;
mod attribution;
mod change;
mod churn;
mod evidence;
mod facts;
mod garbage;
mod kernel;
mod limits;
mod scheduling;
mod spinning;
mod system_calls;
#[cfg(test)]
mod tests;
mod waiting;
mod wording;

pub use evidence::commonest;
pub use facts::{Behaviour, CgroupChain, CgroupFacts, Limits, Neighbour, ThreadFacts};
pub use spinning::by_design::caveat as busy_waits;
pub use waiting::{Occupation, OwnFrame, ProcessFacts, Waiter, Waiting, Whereabouts, of as of_waiting};
pub use wording::{percent, seconds};

use whycpu_profile::{Finding, FindingKind, Profile};

/// Every finding that the evidence supports, most important first.
pub fn of(profile: &Profile, behaviour: &Behaviour, limits: &Limits) -> Vec<Finding> {
    let (biting, explaining): (Vec<_>, Vec<_>) = limits::of(limits).into_iter().partition(|finding| {
        matches!(
            finding.kind,
            FindingKind::Throttled | FindingKind::OversizedPool | FindingKind::LimitEscaped
        )
    });
    let doing = profile.sampling.iter().flat_map(|sampling| {
        let evidence = evidence::Evidence { profile, sampling, behaviour, limits };
        let (spinning, spinners) = spinning::of(&evidence).unzip();
        let kernel = kernel::of(&evidence, &spinners.unwrap_or_default());
        [spinning, garbage::of(&evidence), churn::of(&evidence), kernel, change::of(profile)]
    });
    let waiting = [scheduling::contended(limits), scheduling::steal(limits)];
    biting.into_iter().chain(doing.chain(waiting).flatten()).chain(explaining).collect()
}

/// Puts the findings on `waiting` among the `others`. A deadlock comes first. Else they follow those on what the
/// target does with the CPU and on its quota, as those may be why a lock is held so long.
pub fn rank_in(others: &mut Vec<Finding>, waiting: Vec<Finding>) {
    use FindingKind::{Deadlock, GcHeavy, Spinning, ThreadChurn, Throttled};
    let leads = |finding: &Finding| matches!(finding.kind, Throttled | Spinning | GcHeavy | ThreadChurn);
    let is_deadlocked = waiting.first().is_some_and(|first| first.kind == Deadlock);
    let place = others.iter().rposition(leads).filter(|_| !is_deadlocked).map_or(0, |last| last + 1);
    others.splice(place..place, waiting);
}
