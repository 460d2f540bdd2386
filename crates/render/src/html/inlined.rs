//! Chooses the inlined functions that get bars and rows of their own in a page.

use crate::annotate;
use rustc_hash::{FxHashMap, FxHashSet};
use whycpu_profile::{Kind, Profile};

/// An inlined function with less than one part in so many of the total stays within the functions that hold it.
/// The first figure is for a library's, and the second for the application's.
const SMALLEST_PART: [u128; 2] = [100, 10_000];
/// An inlined function adds a call path to each path of the functions that hold it, and a page must stay small. So
/// it may add so many,
const FREE_PATHS: u128 = 100;
/// and its share of the total cost of these.
const EARNED_PATHS: u128 = 200_000;

/// `profile` with the inlined functions split off that are worth their room, unless none is.
pub(super) fn split(profile: &Profile) -> Option<Profile> {
    if profile.run.kind == Kind::Trace || !profile.knows_call_sites() {
        return None;
    }
    let total = u128::from(profile.total_cost().max(1));
    let inlined = annotate::inlined(profile, None, &annotate::spent_by_location(profile, profile.shown()));
    let notable = inlined.into_iter().map(|(name, cost)| (name, u128::from(cost.inclusive)));
    let of_application = annotate::inlined_application(profile);
    let notable = notable
        .filter(|&(name, cost)| cost * SMALLEST_PART[usize::from(of_application.contains(name))] >= total);
    let mut room: FxHashMap<&str, u128> =
        notable.map(|(name, cost)| (name, FREE_PATHS + EARNED_PATHS * cost / total)).collect();
    let mut contexts = vec![0; profile.functions.len()];
    profile.contexts.iter().for_each(|context| contexts[context.function.index()] += 1);
    for (function, contexts) in profile.functions.iter().zip(contexts) {
        let locations: FxHashSet<_> = function.locations().collect();
        let chains = locations.into_iter().flat_map(|location| profile.inline_chain(Some(location)));
        let names: FxHashSet<&str> =
            chains.filter_map(|at| Some(at.inlined.as_ref()?.name.as_str())).collect();
        for name in names {
            room.entry(name).and_modify(|room| *room = room.saturating_sub(contexts));
        }
    }
    room.retain(|_, room| *room > 0);
    (!room.is_empty()).then(|| {
        let mut split = profile.clone();
        split.split_inlined(|name| room.contains_key(name));
        split
    })
}
