//! Costs by source line and by inlined function.

use super::spent::{Spent, by_position, located, spent_by_location};
use crate::rank::largest;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use whycpu_profile::{Cost, Function, Id, Location, Ownership, Profile, SourceFile};

/// The cost of a line or of an inlined function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct SourceCost {
    /// Spent in its own instructions.
    pub own: u64,
    /// The same, with what was inlined there.
    pub with_inlined: u64,
    /// That, with the functions that are called there, as far as the profile [knows](Profile::knows_call_sites).
    pub inclusive: u64,
}

/// The first known line of `function`, leaving inlined code aside.
pub(crate) fn home<'a>(profile: &'a Profile, function: &Function) -> Option<&'a Location> {
    profile.line_in(function, function.locations().next())
}

/// The lines of `function` where something was `spent`, by file, the function's own first and then the dearest.
pub(crate) fn lines(
    profile: &Profile,
    function: &Function,
    spent: &[Spent],
) -> Vec<(Id<SourceFile>, BTreeMap<u32, SourceCost>)> {
    let mut files: BTreeMap<_, BTreeMap<u32, SourceCost>> = BTreeMap::new();
    for ((file, line), cost) in roll_up(profile, Some(function), spent, |at| Some((at.file, at.line))) {
        files.entry(file).or_default().insert(line, cost);
    }
    let mut files: Vec<_> = files.into_iter().collect();
    let own = home(profile, function).map(|home| home.file);
    files.sort_by_cached_key(|(file, lines)| {
        Reverse((Some(*file) == own, lines.values().map(|cost| u128::from(cost.inclusive)).sum::<u128>()))
    });
    files
}

/// For each of `lines`, the functions whose code it is, inlined or not, with their cost there. The instances of a
/// template share their lines.
pub(crate) fn owners(
    profile: &Profile,
    lines: impl Iterator<Item = (Id<SourceFile>, u32)>,
) -> Vec<FxHashMap<&str, u64>> {
    let rows: FxHashMap<_, usize> = lines.zip(0..).collect();
    let row_of: Vec<_> = profile.locations.iter().map(|at| rows.get(&(at.file, at.line)).copied()).collect();
    let mut owners = vec![FxHashMap::default(); rows.len()];
    for function in located(profile) {
        for (_, Spent { location, own, .. }) in
            by_position(function, profile.shown()).filter(|(_, it)| it.own > 0)
        {
            let Some((id, row)) = location.and_then(|id| Some((id, row_of[id.index()]?))) else { continue };
            let name = profile.locations[id].inlined.as_ref().map_or(&function.name, |inlined| &inlined.name);
            *owners[row].entry(name.as_str()).or_default() += own;
        }
    }
    owners
}

/// The functions that were inlined where something was `spent`, in `function` or in any, dearest first. Over all
/// functions, one that runs below itself adds more than once; see [`inclusive_of_inlined`].
pub(crate) fn inlined<'a>(
    profile: &'a Profile,
    function: Option<&Function>,
    spent: &[Spent],
) -> Vec<(&'a str, SourceCost)> {
    let mut costs = roll_up(profile, function, spent, |at| Some(at.inlined.as_ref()?.name.as_str()));
    costs.retain(|name, _| function.is_none_or(|function| !function.is_inlined || function.name != *name));
    let mut costs: Vec<_> = costs.into_iter().collect();
    costs.sort_unstable_by_key(|&(name, cost)| (Reverse(cost.inclusive), name));
    costs
}

/// The `limit` dearest inlined functions of the whole profile, by `cost` with their callees, and how many there are.
/// Libraries' wrappers would crowd out the application's functions, so they rank by their own code alone.
pub(crate) fn dearest_inlined(
    profile: &Profile,
    cost: Id<Cost>,
    limit: usize,
    floor: u64,
) -> (Vec<(&str, SourceCost)>, usize) {
    let all = inlined(profile, None, &spent_by_location(profile, cost));
    let has_notable = all.iter().any(|(_, of)| of.inclusive >= floor);
    let of_application = if has_notable { inlined_application(profile) } else { FxHashSet::default() };
    let weight =
        |&(name, of): &(&str, SourceCost)| if of_application.contains(name) { of.inclusive } else { of.own };
    let count = all.len();
    let mut dearest = largest(all.into_iter().filter(|row| weight(row) >= floor), limit, weight);
    dearest.iter_mut().for_each(|(name, of)| of.inclusive = inclusive_of_inlined(profile, cost, name, *of));
    dearest.sort_by_key(|&(_, of)| Reverse(of.inclusive));
    (dearest, count)
}

/// The names of the application's inlined functions.
pub(crate) fn inlined_application(profile: &Profile) -> FxHashSet<&str> {
    let (ownership, mut inlined) = (Ownership::of(profile), profile.inlined_functions());
    inlined.retain(|&(module, _), location| ownership.is_inlined_application(module, location));
    inlined.into_keys().map(|(_, name)| name).collect()
}

/// The `cost` of the inlined function `name` with its callees, given its `sum` over all functions. This takes a pass
/// over the profile.
pub(crate) fn inclusive_of_inlined(profile: &Profile, cost: Id<Cost>, name: &str, sum: SourceCost) -> u64 {
    if sum.inclusive == sum.with_inlined {
        return sum.inclusive;
    }
    profile
        .inclusive_at(cost, |at| at.inlined.as_ref().is_some_and(|it| it.name == name))
        .max(sum.with_inlined)
}

fn roll_up<'a, Key: std::hash::Hash + Eq + Copy>(
    profile: &'a Profile,
    function: Option<&Function>,
    spent: &[Spent],
    key: impl Fn(&'a Location) -> Option<Key>,
) -> FxHashMap<Key, SourceCost> {
    let mut costs: FxHashMap<Key, SourceCost> = FxHashMap::default();
    let mut charged = Vec::new();
    for spent in spent.iter().filter(|spent| spent.inclusive() > 0) {
        charged.clear();
        let depth =
            function.map_or(usize::MAX, |function| profile.chain_in(function, spent.location).count());
        for (depth, key) in profile.inline_chain(spent.location).take(depth).map(&key).enumerate() {
            let Some(key) = key.filter(|key| !charged.contains(key)) else { continue };
            charged.push(key);
            let cost = costs.entry(key).or_default();
            cost.own += if depth == 0 { spent.own } else { 0 };
            cost.with_inlined += spent.own;
            cost.inclusive = cost.inclusive.saturating_add(spent.inclusive());
        }
    }
    costs
}

/// `file.c:12`, without the folder.
pub(crate) fn short_position(profile: &Profile, location: &Location) -> String {
    let path = &profile.source_files[location.file].path;
    format!("{}:{}", path.rsplit('/').next().unwrap_or(path), location.line)
}
