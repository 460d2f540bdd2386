//! Makes room in a tree of calling contexts, and keeps every function's totals exact.
//!
//! The cheapest callees of a context give way to a [`FOLDED`](crate::FOLDED) context, whose children are their
//! functions, each once. The calls between those become [`FoldedCall`]s that carry their inclusive costs. So what
//! is left of the tree keeps its costs too, and only the paths within the folded part are lost.

use crate::totals::inclusive_costs;
use crate::walk::Walk;
use crate::{Context, Costs, FoldedCall, Function, Id, Table};
use rustc_hash::{FxHashMap, FxHashSet};
use std::hash::Hash;

/// The function of a folded context, until the tree is part of a profile.
pub(super) const FOLD: Id<Function> = Id::new(u32::MAX as usize - 1);
/// A context is never folded if it has more than this part of its root's cost.
const SMALLEST_PART_KEPT: u64 = 200;

/// Contexts, and the calls that have none.
#[derive(Clone, Debug, Default)]
pub(super) struct Rows {
    pub contexts: Table<Context>,
    pub folded: Vec<FoldedCall>,
}

/// For each context that is to be folded, its nearest caller that stays.
pub(super) struct Plan(Vec<Option<Id<Context>>>);

impl Rows {
    /// Whether `context` is a folded context, or a child of one.
    pub fn is_folded(&self, context: &Context) -> bool {
        context.function == FOLD
            || context.parent.is_some_and(|parent| self.contexts[parent].function == FOLD)
    }

    /// The plan that leaves about `room` contexts or as few as it can, the `pinned` ones among them.
    pub fn plan(&self, room: usize, pinned: impl IntoIterator<Item = Id<Context>>) -> Plan {
        let costs: Vec<u64> = inclusive_costs(&self.contexts).iter().map(Costs::default_cost).collect();
        let mut needed = vec![false; costs.len()];
        pinned.into_iter().for_each(|context| needed[context.index()] = true);
        let mut root_costs = costs.clone();
        for (id, context) in self.contexts.rows() {
            root_costs[id.index()] = root_costs[context.parent.unwrap_or(id).index()];
            needed[id.index()] |= costs[id.index()] > root_costs[id.index()] / SMALLEST_PART_KEPT;
        }
        for (id, context) in self.contexts.rows().rev() {
            needed[context.parent.unwrap_or(id).index()] |= needed[id.index()] || context.parent.is_none();
        }
        let (mut ranked, mut dearest) = (costs.clone(), room.min(costs.len()));
        loop {
            dearest /= 4;
            let least = if ranked.is_empty() {
                0
            } else {
                *ranked.select_nth_unstable_by(dearest, |a, b| b.cmp(a)).1
            };
            let (plan, size) = self.plan_keeping(|id| needed[id.index()] || costs[id.index()] > least);
            if size <= room || dearest == 0 {
                return plan;
            }
        }
    }

    /// The plan that folds what is not `kept` wherever that saves room, and how many contexts it leaves.
    fn plan_keeping(&self, kept: impl Fn(Id<Context>) -> bool) -> (Plan, usize) {
        let mut anchors: Vec<Option<Id<Context>>> = Vec::with_capacity(self.contexts.len());
        // For each anchor, the contexts that it would fold, and their different functions.
        let mut sizes = vec![(0u32, 0u32); self.contexts.len()];
        let mut functions = FxHashSet::default();
        for (id, context) in self.contexts.rows() {
            let own = context.parent.filter(|_| !kept(id) || self.is_folded(context));
            let anchor = context.parent.and_then(|parent| anchors[parent.index()]).or(own);
            if let Some(anchor) = anchor {
                let (before, after) = &mut sizes[anchor.index()];
                *before += 1;
                *after += u32::from(functions.insert((anchor, context.function)));
            }
            anchors.push(anchor);
        }
        // Each function that is left also needs a row for the calls into it.
        let saves = |&(before, after): &(u32, u32)| 2 * after + 1 < before;
        anchors.iter_mut().for_each(|anchor| *anchor = anchor.filter(|anchor| saves(&sizes[anchor.index()])));
        let saved: usize =
            sizes.iter().filter(|size| saves(size)).map(|size| (size.0 - size.1 - 1) as usize).sum();
        (Plan(anchors), self.contexts.len() - saved)
    }

    /// The rows after `plan`, and where each context went. Which rows there are does not depend on the counts.
    pub fn after(&self, plan: &Plan) -> (Self, Vec<Id<Context>>) {
        let walk = Walk::of(&self.contexts);
        let function = |id: Id<Context>| self.contexts[id].function;
        let outermost = self.first_costs(&walk, |id| Some(function(id)));
        let inclusive = self.first_costs(&walk, |id| {
            Some((function(self.contexts[id].parent?), function(id)))
                .filter(|(caller, callee)| caller != callee)
        });
        let mut rows = Self::default();
        let mut moved: Vec<Id<Context>> = Vec::with_capacity(self.contexts.len());
        let mut children = FxHashMap::default();
        let mut calls = Vec::new();
        for ((id, context), anchor) in self.contexts.rows().zip(&plan.0) {
            let parent = context.parent.map(|parent| moved[parent.index()]);
            let Some(anchor) = anchor else {
                moved.push(rows.contexts.add(Context { parent, ..context.clone() }));
                continue;
            };
            let mut child = |parent, function| {
                let new = Context::new(Some(parent), context.thread, function);
                *children.entry((parent, function)).or_insert_with(|| rows.contexts.add(new))
            };
            let fold = child(moved[anchor.index()], FOLD);
            let to = if context.function == FOLD { fold } else { child(fold, context.function) };
            rows.contexts[to].costs += &context.costs;
            if let Some(from) = parent.filter(|_| !self.is_folded(context)) {
                let (inclusive, outermost) = (inclusive[id.index()].clone(), outermost[id.index()].clone());
                calls.push(FoldedCall { from, to, calls: context.calls, inclusive, outermost });
            }
            moved.push(to);
        }
        calls.extend(self.folded.iter().map(|call| call.moved(|id| moved[id.index()])));
        rows.folded = merged(calls);
        (rows, moved)
    }

    /// The inclusive cost of each context that has a `key` which none of its callers has, and 0 for the others.
    fn first_costs<Key: Eq + Hash>(
        &self,
        walk: &Walk<Context>,
        key: impl Fn(Id<Context>) -> Option<Key>,
    ) -> Vec<Costs> {
        let (mut costs, mut numbers) = (inclusive_costs(&self.contexts), FxHashMap::default());
        let mut number = |key| {
            let next = numbers.len() as u32;
            *numbers.entry(key).or_insert(next)
        };
        let groups: Vec<_> = self.contexts.rows().map(|(id, _)| key(id).map(&mut number)).collect();
        costs
            .iter_mut()
            .zip(&groups)
            .filter(|(_, group)| group.is_none())
            .for_each(|(cost, _)| *cost = Costs::default());
        walk.nested(
            numbers.len(),
            |id| groups[id.index()].map(|group| group as usize),
            |id| costs[id.index()] = Costs::default(),
        );
        costs
    }

    /// Takes the counts of `earlier`, a copy from before the later rows were added.
    pub fn take_counts(&mut self, earlier: &Self) {
        for (index, context) in self.contexts.iter_mut().enumerate() {
            (context.costs, context.calls) =
                earlier.contexts.get(index).map(|old| (old.costs.clone(), old.calls)).unwrap_or_default();
        }
        for (index, call) in self.folded.iter_mut().enumerate() {
            *call = earlier.folded.get(index).cloned().unwrap_or(FoldedCall::new(call.from, call.to, 0));
        }
    }
}

/// `calls` in order, with one row for each caller and callee.
pub(super) fn merged(mut calls: Vec<FoldedCall>) -> Vec<FoldedCall> {
    calls.sort_unstable_by_key(|call| (call.from, call.to));
    calls.dedup_by(|call, first| {
        let is_same = (call.from, call.to) == (first.from, first.to);
        if is_same {
            first.calls = first.calls.wrapping_add(call.calls);
            first.inclusive += &call.inclusive;
            first.outermost += &call.outermost;
        }
        is_same
    });
    calls.shrink_to_fit();
    calls
}
