//! Sums over the calling contexts.

use crate::outermost::Walk;
use crate::{Context, FoldedCall, Function, Id, Profile, Table};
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

impl Profile {
    /// The cost of the whole run. Opening a capture checks that it fits, so no partial sum overflows.
    pub fn total_cost(&self) -> u64 {
        self.contexts.iter().map(|context| context.cost).sum()
    }

    /// The calls of the whole run.
    pub fn total_calls(&self) -> u64 {
        let folded = self.folded_calls.iter().map(|folded| folded.calls);
        self.contexts.iter().map(|context| context.calls).chain(folded).sum()
    }

    /// The function whose own code cost most, with that cost, unless nothing cost anything.
    pub fn hottest_function(&self) -> Option<(&Function, u64)> {
        self.functions
            .iter()
            .zip(self.own_costs())
            .rev()
            .max_by_key(|(_, own)| *own)
            .filter(|(_, own)| *own > 0)
    }

    /// The cost of each thread, in table order.
    pub fn thread_costs(&self) -> Vec<u64> {
        self.costs_by(self.threads.len(), |context| context.thread.index())
    }

    /// The cost of each module's own code, in table order.
    pub fn module_costs(&self) -> Vec<u64> {
        self.costs_by(self.modules.len(), |context| self.functions[context.function].module.index())
    }

    /// The cost of each function's own code, in table order.
    pub fn own_costs(&self) -> Vec<u64> {
        self.costs_by(self.functions.len(), |context| context.function.index())
    }

    fn costs_by(&self, groups: usize, group: impl Fn(&Context) -> usize) -> Vec<u64> {
        let mut costs = vec![0; groups];
        for context in self.contexts.iter() {
            costs[group(context)] += context.cost;
        }
        costs
    }

    /// The cost of each context with everything below it, in table order.
    pub fn inclusive_costs(&self) -> Vec<u64> {
        inclusive_costs(&self.contexts)
    }

    /// Each function's totals, in table order.
    pub fn function_totals(&self) -> Vec<FunctionTotals> {
        self.sum_functions(&self.outermost_costs(&Walk::of(&self.contexts)).0)
    }

    /// Each context's inclusive cost if no caller runs the same function, and otherwise 0. Then those other
    /// contexts, with their inclusive costs. Folded contexts are left to the folded calls.
    fn outermost_costs(&self, walk: &Walk) -> (Vec<u64>, Vec<(Id<Context>, u64)>) {
        let (mut costs, mut recursive) = (self.inclusive_costs(), Vec::new());
        let is_folded = self.is_folded();
        costs
            .iter_mut()
            .zip(self.contexts.iter())
            .filter(|(_, it)| is_folded(it))
            .for_each(|(cost, _)| *cost = 0);
        let function = |id| Some(self.contexts[id].function.index());
        walk.nested(self.functions.len(), function, |id| {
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
        let walk = Walk::of(&self.contexts);
        let (outermost, recursive) = self.outermost_costs(&walk);
        let mut edges = self.sum_edges(&outermost);
        self.add_mutual_recursion(&walk, recursive, &mut edges);
        let mut edges: Vec<Edge> = edges.into_values().collect();
        edges.sort_unstable_by_key(|edge| (edge.caller, edge.callee));
        CallGraph { functions: self.sum_functions(&outermost), edges }
    }

    fn sum_functions(&self, outermost: &[u64]) -> Vec<FunctionTotals> {
        let mut totals = vec![FunctionTotals::default(); self.functions.len()];
        for (context, inclusive) in self.contexts.iter().zip(outermost) {
            let total = &mut totals[context.function.index()];
            total.own += context.cost;
            total.inclusive += inclusive;
            total.calls += context.calls;
        }
        for call in &self.folded_calls {
            let [caller, callee] = [call.from, call.to].map(|end| self.contexts[end].function);
            let total = &mut totals[callee.index()];
            total.calls += call.calls;
            // Two functions that called each other may have become one since, as clones do in a comparison.
            total.inclusive =
                total.inclusive.saturating_add(if caller == callee { 0 } else { call.outermost });
        }
        let all = self.total_cost();
        totals.iter_mut().for_each(|total| total.inclusive = total.inclusive.clamp(total.own, all));
        totals
    }

    fn sum_edges(&self, outermost: &[u64]) -> Edges {
        let is_folded = self.is_folded();
        let nested = self.contexts.rows().zip(outermost).filter(|((_, context), _)| !is_folded(context));
        let nested = nested.filter_map(|((to, context), &cost)| {
            Some(FoldedCall {
                from: context.parent?,
                to,
                calls: context.calls,
                inclusive: cost,
                outermost: cost,
            })
        });
        let mut edges = FxHashMap::default();
        for FoldedCall { from, to, calls, inclusive, outermost } in
            nested.chain(self.folded_calls.iter().copied())
        {
            let (caller, callee) = (self.contexts[from].function, self.contexts[to].function);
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
    fn add_mutual_recursion(&self, walk: &Walk, mut recursive: Vec<(Id<Context>, u64)>, edges: &mut Edges) {
        let ends = |id: Id<Context>| {
            let callee = &self.contexts[id];
            Some((self.contexts[callee.parent?].function, callee.function))
        };
        recursive.retain(|&(id, _)| ends(id).is_some_and(|(caller, callee)| caller != callee));
        if recursive.is_empty() {
            return;
        }
        let (mut numbers, mut is_callee) = (FxHashMap::default(), vec![false; self.functions.len()]);
        for ends in recursive.iter().filter_map(|&(id, _)| ends(id)) {
            let next = numbers.len();
            numbers.entry(ends).or_insert(next);
            is_callee[ends.1.index()] = true;
        }
        let number = |id| numbers.get(&ends(id).filter(|(_, callee)| is_callee[callee.index()])?).copied();
        let mut is_nested = vec![false; self.contexts.len()];
        walk.nested(numbers.len(), number, |id| is_nested[id.index()] = true);
        for (id, cost) in recursive.into_iter().filter(|(id, _)| !is_nested[id.index()]) {
            ends(id)
                .and_then(|ends| edges.get_mut(&ends))
                .into_iter()
                .for_each(|edge| edge.inclusive = edge.inclusive.saturating_add(cost));
        }
    }
}

/// The cost of each context with everything below it.
pub(crate) fn inclusive_costs(contexts: &Table<Context>) -> Vec<u64> {
    let mut costs: Vec<u64> = contexts.iter().map(|context| context.cost).collect();
    for (id, context) in contexts.rows().rev() {
        if let Some(parent) = context.parent {
            costs[parent.index()] = costs[parent.index()].wrapping_add(costs[id.index()]);
        }
    }
    costs
}
