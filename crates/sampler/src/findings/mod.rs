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
mod wording;

pub use evidence::commonest;
pub use facts::{Behaviour, CgroupChain, CgroupFacts, Limits, Neighbour, ThreadFacts};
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
