//! Sums over the calling contexts.

use crate::walk::Walk;
use crate::{Context, Cost, Costs, Function, Id, Profile, Table};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// One function's cost over all its contexts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FunctionTotals {
    /// Spent in the function itself.
    pub own: u64,
    /// Spent in it and below it. Recursion adds once.
    pub inclusive: u64,
    /// Entries by a call or a tail jump.
    pub calls: u64,
}

/// All calls from one function to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// The function that calls.
    pub caller: Id<Function>,
    /// The function called.
    pub callee: Id<Function>,
    /// How many calls.
    pub calls: u64,
    /// The cost while such a call was in progress. One inside another adds once.
    pub inclusive: u64,
    /// The part of that outside any other call of the callee. The edges into a function add up to no more
    /// than its inclusive cost by this.
    pub outermost: u64,
}

/// Every function's totals, and the calls between them.
#[derive(Clone, Debug)]
pub struct CallGraph {
    /// Each function's totals, in table order.
    pub functions: Vec<FunctionTotals>,
    /// The calls, sorted by caller and callee.
    pub edges: Vec<Edge>,
}

impl CallGraph {
    /// The totals of `function`.
    pub fn of(&self, function: Id<Function>) -> FunctionTotals {
        self.functions[function.index()]
    }

    /// The functions that ran or lie on an edge, by falling cost of their own.
    pub fn ranked(&self) -> Vec<Id<Function>> {
        let mut seen: Vec<bool> = self.functions.iter().map(|totals| *totals != Default::default()).collect();
        for edge in &self.edges {
            seen[edge.caller.index()] = true;
            seen[edge.callee.index()] = true;
        }
        let mut ids: Vec<Id<Function>> = (0..seen.len()).filter(|index| seen[*index]).map(Id::new).collect();
        ids.sort_unstable_by_key(|&id| (Reverse((self.of(id).own, self.of(id).inclusive)), id));
        ids
    }
}

/// By caller and callee.
type Edges = FxHashMap<(Id<Function>, Id<Function>), Edge>;

/// The sums of one cost of a profile.
#[derive(Clone, Copy, Debug)]
pub struct Sums<'a> {
    profile: &'a Profile,
    cost: Id<Cost>,
}

impl Profile {
    /// The sums of the cost that is shown.
    pub fn sums(&self) -> Sums<'_> {
        self.sums_of(self.shown())
    }

    /// The sums of `cost`.
    pub fn sums_of(&self, cost: Id<Cost>) -> Sums<'_> {
        Sums { profile: self, cost }
    }

    /// The whole run's amount of the cost that is shown.
    pub fn total_cost(&self) -> u64 {
        self.sums().total()
    }

    /// The whole run's amount of `cost`, if that was measured.
    pub fn total_of(&self, cost: &Cost) -> Option<u64> {
        self.costs.rows().find(|(_, known)| *known == cost).map(|(id, _)| self.sums_of(id).total())
    }

    /// All costs of each context with everything below it, in table order.
    pub fn inclusive_costs(&self) -> Vec<Costs> {
        inclusive_costs(&self.contexts)
    }

    /// The calls of the whole run.
    pub fn total_calls(&self) -> u64 {
        let folded = self.folded_calls.iter().map(|folded| folded.calls);
        self.contexts.iter().map(|context| context.calls).chain(folded).sum()
    }
}

impl<'a> Sums<'a> {
    /// The cost of the whole run. Opening a capture checks that it fits, so no partial sum overflows.
    pub fn total(&self) -> u64 {
        self.profile.contexts.iter().map(|context| context.costs[self.cost]).sum()
    }

    /// The function whose own code cost most, with that cost, unless nothing cost anything.
    pub fn hottest_function(&self) -> Option<(&'a Function, u64)> {
        self.profile
            .functions
            .iter()
            .zip(self.own_costs())
            .rev()
            .max_by_key(|(_, own)| *own)
            .filter(|(_, own)| *own > 0)
    }

    /// The cost of each thread, in table order.
    pub fn thread_costs(&self) -> Vec<u64> {
        self.costs_by(self.profile.threads.len(), |context| context.thread.index())
    }

    /// The cost of each module's own code, in table order.
    pub fn module_costs(&self) -> Vec<u64> {
        self.costs_by(self.profile.modules.len(), |context| {
            self.profile.functions[context.function].module.index()
        })
    }

    /// The cost of each function's own code, in table order.
    pub fn own_costs(&self) -> Vec<u64> {
        self.costs_by(self.profile.functions.len(), |context| context.function.index())
    }

    fn costs_by(&self, groups: usize, group: impl Fn(&Context) -> usize) -> Vec<u64> {
        let mut costs = vec![0; groups];
        for context in self.profile.contexts.iter() {
            costs[group(context)] += context.costs[self.cost];
        }
        costs
    }

    /// The cost of each context with everything below it, in table order.
    pub fn inclusive_costs(&self) -> Vec<u64> {
        let mut costs: Vec<u64> =
            self.profile.contexts.iter().map(|context| context.costs[self.cost]).collect();
        for (id, context) in self.profile.contexts.rows().rev() {
            if let Some(parent) = context.parent {
                costs[parent.index()] = costs[parent.index()].wrapping_add(costs[id.index()]);
            }
        }
        costs
    }

    /// The cost in and below each of `groups` sets of functions, or `None` for one that never ran.
    pub fn inclusive_by_group(
        &self,
        groups: usize,
        group: impl Fn(Id<Function>) -> Option<usize>,
    ) -> Vec<Option<u64>> {
        let mut costs = self.unfolded_costs();
        let group = |id: Id<Context>| group(self.profile.contexts[id].function);
        let is_nested = self.profile.nested_contexts(groups, group);
        for call in self.profile.folded_calls.iter().filter(|call| group(call.from) != group(call.to)) {
            costs[call.to.index()] = costs[call.to.index()].saturating_add(call.outermost[self.cost]);
        }
        let (mut sums, all) = (vec![None; groups], self.total());
        for ((id, _), cost) in self.profile.contexts.rows().zip(costs) {
            if let Some(group) = group(id) {
                let sum: &mut u64 = sums[group].get_or_insert(0);
                *sum = all.min(sum.saturating_add(if is_nested[id.index()] { 0 } else { cost }));
            }
        }
        sums
    }

    /// Each context's inclusive cost, but 0 for a folded one, whose costs the folded calls carry.
    fn unfolded_costs(&self) -> Vec<u64> {
        let (mut costs, is_folded) = (self.inclusive_costs(), self.profile.is_folded());
        costs
            .iter_mut()
            .zip(self.profile.contexts.iter())
            .filter(|(_, it)| is_folded(it))
            .for_each(|(cost, _)| *cost = 0);
        costs
    }

    /// Each function's totals, in table order.
    pub fn function_totals(&self) -> Vec<FunctionTotals> {
        self.sum_functions(&self.outermost_costs(&Walk::of(&self.profile.contexts)).0)
    }

    /// Each context's inclusive cost if no caller runs the same function, and otherwise 0. Then those other
    /// contexts, with their inclusive costs. Folded contexts are left to the folded calls.
    fn outermost_costs(&self, walk: &Walk<Context>) -> (Vec<u64>, Vec<(Id<Context>, u64)>) {
        let (mut costs, mut recursive) = (self.unfolded_costs(), Vec::new());
        let function = |id| Some(self.profile.contexts[id].function.index());
        walk.nested(self.profile.functions.len(), function, |id| {
            recursive.push((id, std::mem::take(&mut costs[id.index()])))
        });
        (costs, recursive)
    }

    /// Each function's totals with no edges, which take as long again to find.
    pub fn flat_graph(&self) -> CallGraph {
        CallGraph { functions: self.function_totals(), edges: Vec::new() }
    }

    /// Each function's totals, and the calls between them.
    pub fn call_graph(&self) -> CallGraph {
        let walk = Walk::of(&self.profile.contexts);
        let (outermost, recursive) = self.outermost_costs(&walk);
        let mut edges = self.sum_edges(&outermost);
        self.add_mutual_recursion(&walk, recursive, &mut edges);
        let mut edges: Vec<Edge> = edges.into_values().collect();
        edges.sort_unstable_by_key(|edge| (edge.caller, edge.callee));
        CallGraph { functions: self.sum_functions(&outermost), edges }
    }

    fn sum_functions(&self, outermost: &[u64]) -> Vec<FunctionTotals> {
        let mut totals = vec![FunctionTotals::default(); self.profile.functions.len()];
        for (context, inclusive) in self.profile.contexts.iter().zip(outermost) {
            let total = &mut totals[context.function.index()];
            total.own += context.costs[self.cost];
            total.inclusive += inclusive;
            total.calls += context.calls;
        }
        for call in &self.profile.folded_calls {
            let [caller, callee] = [call.from, call.to].map(|end| self.profile.contexts[end].function);
            let total = &mut totals[callee.index()];
            total.calls += call.calls;
            // Two functions that called each other may have become one since, as clones do in a comparison.
            total.inclusive =
                total.inclusive.saturating_add(if caller == callee { 0 } else { call.outermost[self.cost] });
        }
        let all = self.total();
        totals.iter_mut().for_each(|total| total.inclusive = total.inclusive.clamp(total.own, all));
        totals
    }

    fn sum_edges(&self, outermost: &[u64]) -> Edges {
        let is_folded = self.profile.is_folded();
        let nested =
            self.profile.contexts.rows().zip(outermost).filter(|((_, context), _)| !is_folded(context));
        let nested = nested
            .filter_map(|((to, context), &cost)| Some((context.parent?, to, context.calls, cost, cost)));
        let folded = self.profile.folded_calls.iter();
        let folded =
            folded.map(|it| (it.from, it.to, it.calls, it.inclusive[self.cost], it.outermost[self.cost]));
        let mut edges = FxHashMap::default();
        for (from, to, calls, inclusive, outermost) in nested.chain(folded) {
            let (caller, callee) = (self.profile.contexts[from].function, self.profile.contexts[to].function);
            let edge = edges.entry((caller, callee)).or_insert(Edge {
                caller,
                callee,
                calls: 0,
                inclusive: 0,
                outermost: 0,
            });
            edge.calls += calls;
            edge.inclusive = edge.inclusive.saturating_add(inclusive);
            edge.outermost = edge.outermost.saturating_add(outermost);
        }
        edges
    }

    /// Gives the calls that lead back into a caller their cost, unless they lie below a call like them.
    fn add_mutual_recursion(
        &self,
        walk: &Walk<Context>,
        mut recursive: Vec<(Id<Context>, u64)>,
        edges: &mut Edges,
    ) {
        let ends = |id: Id<Context>| {
            let callee = &self.profile.contexts[id];
            Some((self.profile.contexts[callee.parent?].function, callee.function))
        };
        recursive.retain(|&(id, _)| ends(id).is_some_and(|(caller, callee)| caller != callee));
        if recursive.is_empty() {
            return;
        }
        let (mut numbers, mut is_callee) = (FxHashMap::default(), vec![false; self.profile.functions.len()]);
        for ends in recursive.iter().filter_map(|&(id, _)| ends(id)) {
            let next = numbers.len();
            numbers.entry(ends).or_insert(next);
            is_callee[ends.1.index()] = true;
        }
        let number = |id| numbers.get(&ends(id).filter(|(_, callee)| is_callee[callee.index()])?).copied();
        let mut is_nested = vec![false; self.profile.contexts.len()];
        walk.nested(numbers.len(), number, |id| is_nested[id.index()] = true);
        for (id, cost) in recursive.into_iter().filter(|(id, _)| !is_nested[id.index()]) {
            ends(id)
                .and_then(|ends| edges.get_mut(&ends))
                .into_iter()
                .for_each(|edge| edge.inclusive = edge.inclusive.saturating_add(cost));
        }
    }
}

/// The costs of each context with everything below it.
pub(crate) fn inclusive_costs(contexts: &Table<Context>) -> Vec<Costs> {
    let mut costs: Vec<Costs> = contexts.iter().map(|context| context.costs.clone()).collect();
    for (id, context) in contexts.rows().rev() {
        if let (Some(parent), (earlier, [own, ..])) = (context.parent, costs.split_at_mut(id.index())) {
            earlier[parent.index()] += &*own;
        }
    }
    costs
}
