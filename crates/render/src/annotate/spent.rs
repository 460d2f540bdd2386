//! One cost at the sites and call sites of functions.

use std::ops::RangeBounds;
use whycpu_profile::{CallSite, Cost, Function, Id, Location, Position, Profile};

/// What was spent at one location: in its instructions, and in the calls that they made.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Spent {
    pub location: Option<Id<Location>>,
    pub own: u64,
    pub called: u64,
}

impl Spent {
    pub fn inclusive(self) -> u64 {
        self.own.saturating_add(self.called)
    }
}

/// What `function` spent of the cost that is shown, at each of its sites and call sites within `positions`.
pub(crate) fn spent(
    profile: &Profile,
    function: &Function,
    positions: impl RangeBounds<Position>,
) -> Vec<Spent> {
    let all = by_position(function, profile.shown());
    all.filter(|(at, _)| at.is_some_and(|at| positions.contains(&at))).map(|(_, spent)| spent).collect()
}

pub(super) fn by_position(
    function: &Function,
    cost: Id<Cost>,
) -> impl Iterator<Item = (Option<Position>, Spent)> {
    let own = function.sites.iter().map(move |site| {
        (Some(site.position), Spent { location: site.location, own: site.costs[cost], called: 0 })
    });
    let called = function.call_sites.iter().map(move |site| {
        (site.position, Spent { location: site.location, own: 0, called: site.inclusive[cost] })
    });
    own.chain(called)
}

/// The functions that have source lines.
pub(super) fn located(profile: &Profile) -> impl Iterator<Item = &Function> {
    profile.functions.iter().filter(|function| function.locations().next().is_some())
}

/// What all functions together spent of `cost` at each location.
pub(crate) fn spent_by_location(profile: &Profile, cost: Id<Cost>) -> Vec<Spent> {
    let mut sums = vec![Spent::default(); profile.locations.len()];
    for (_, Spent { location, own, called }) in located(profile).flat_map(|it| by_position(it, cost)) {
        if let Some(sum) = location.map(|id| &mut sums[id.index()]) {
            *sum = Spent { location, own: sum.own + own, called: sum.called.saturating_add(called) };
        }
    }
    sums.retain(|sum| sum.inclusive() > 0);
    sums
}

/// The call sites of `function`, with all threads together.
pub(crate) fn call_sites(function: &Function) -> Vec<CallSite> {
    let mut sites = function.call_sites.clone();
    sites.iter_mut().for_each(|site| site.thread = None);
    CallSite::merge(&mut sites);
    sites
}
