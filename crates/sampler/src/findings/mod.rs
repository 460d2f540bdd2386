//! Conclusions, as pure functions of what was observed.

mod churn;
mod evidence;
mod facts;
mod garbage;
mod kernel;
mod limits;
mod scheduling;
mod spinning;
#[cfg(test)]
mod tests;
mod wording;

pub use evidence::commonest;
pub use facts::{Behaviour, CgroupChain, CgroupFacts, Limits, ThreadFacts};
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
        [spinning::of, garbage::of, churn::of, kernel::of].map(|find| find(&evidence))
    });
    let waiting = [scheduling::contended(limits), scheduling::steal(limits)];
    biting.into_iter().chain(doing.chain(waiting).flatten()).chain(explaining).collect()
}
