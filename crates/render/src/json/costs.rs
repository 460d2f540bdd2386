//! Every cost of a profile by its name. The summary's other fields are of the default cost, whichever is shown.

use crate::annotate;
use serde::{Serialize, Serializer};
use whycpu_profile::{CallGraph, Cost, Costs, Function, FunctionTotals, Id, Profile};

/// Finding what an inlined function costs with its callees takes a pass over the profile, so only the dearest are listed.
const MOST_INLINED: usize = 30;
/// Each has at least one part in so many of the cost.
const SMALLEST_PART: u64 = 1000;
/// The costs that are `null` in a result of `exact` that has estimated cycles, and lacks them.
const MAY_BE_UNKNOWN: [&str; 2] = ["allocations", "allocated_bytes"];

/// A value for each cost, as an object in the order of the table.
pub(super) struct ByName<'a, T>(&'a Profile, Vec<T>);

impl<'a, T> ByName<'a, T> {
    fn new(profile: &'a Profile, value: impl Fn(Id<Cost>) -> T) -> Self {
        Self(profile, profile.costs.ids().map(value).collect())
    }
}

impl<'a> ByName<'a, u64> {
    pub fn of(profile: &'a Profile, costs: &Costs) -> Self {
        Self::new(profile, |cost| costs[cost])
    }

    pub fn totals(profile: &'a Profile) -> Self {
        Self::new(profile, |cost| profile.sums_of(cost).total())
    }
}

impl<T: Serialize> Serialize for ByName<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(profile, values) = self;
        let names = || profile.costs.iter().map(|cost| cost.name.as_str());
        let was_sought = names().any(|name| name == "estimated_cycles");
        let is_unknown = |name: &&str| was_sought && names().all(|known| known != *name);
        let unknown = MAY_BE_UNKNOWN.into_iter().filter(is_unknown).map(|name| (name, None));
        serializer.collect_map(names().zip(values.iter().map(Some)).chain(unknown))
    }
}

#[derive(Serialize)]
pub(super) struct OwnAndInclusive {
    #[serde(rename = "self")]
    own: u64,
    inclusive: Option<u64>,
}

/// Every function's totals of every cost.
pub(super) struct FunctionCosts<'a> {
    profile: &'a Profile,
    by_cost: Vec<Vec<FunctionTotals>>,
}

impl<'a> FunctionCosts<'a> {
    /// `default` are the totals of the default cost, which every summary has worked out already.
    pub fn new(profile: &'a Profile, default: &[FunctionTotals]) -> Self {
        let others = profile.costs.ids().skip(1).map(|cost| profile.sums_of(cost).function_totals());
        Self { profile, by_cost: [default.to_vec()].into_iter().chain(others).collect() }
    }

    /// The functions in the order of `graph`, and then those that have only other costs.
    pub fn ranked(&self, graph: &CallGraph) -> Vec<Id<Function>> {
        let mut ranked = graph.ranked();
        let only_others = |&index: &usize| {
            graph.functions[index] == FunctionTotals::default()
                && self.by_cost.iter().any(|it| it[index].inclusive > 0)
        };
        ranked.extend((0..graph.functions.len()).filter(only_others).map(Id::new));
        ranked
    }

    pub fn of(&self, function: Id<Function>) -> ByName<'a, OwnAndInclusive> {
        ByName::new(self.profile, |cost| {
            let FunctionTotals { own, inclusive, .. } = self.by_cost[cost.index()][function.index()];
            OwnAndInclusive { own, inclusive: self.profile.knows_inclusive_costs().then_some(inclusive) }
        })
    }
}

#[derive(Serialize)]
pub(super) struct InlinedRow<'a> {
    name: &'a str,
    #[serde(rename = "self")]
    own: u64,
    with_inlined: u64,
    inclusive: Option<u64>,
}

/// The dearest inlined functions, by the cost that is shown.
pub(super) fn inlined_functions(profile: &Profile) -> Vec<InlinedRow<'_>> {
    InlinedRow::all(
        profile,
        annotate::dearest_inlined(
            profile,
            profile.shown(),
            MOST_INLINED,
            profile.total_cost() / SMALLEST_PART,
        )
        .0,
    )
}

impl<'a> InlinedRow<'a> {
    pub fn all(profile: &Profile, rows: Vec<(&'a str, annotate::SourceCost)>) -> Vec<Self> {
        let knows_callees = profile.knows_call_sites();
        let row = |(name, of): (_, annotate::SourceCost)| Self {
            name,
            own: of.own,
            with_inlined: of.with_inlined,
            inclusive: knows_callees.then_some(of.inclusive),
        };
        rows.into_iter().map(row).collect()
    }
}
