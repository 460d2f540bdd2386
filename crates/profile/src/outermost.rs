//! Inclusive costs in which recursion adds once.

use crate::{Context, Function, Id, Profile, Table};

const NONE: u32 = u32::MAX;

/// Contexts, linked for walks from the roots down.
pub(crate) struct Walk {
    first_root: u32,
    first_child: Vec<u32>,
    next_sibling: Vec<u32>,
}

impl Walk {
    pub fn of(contexts: &Table<Context>) -> Self {
        let blank = vec![NONE; contexts.len()];
        let mut walk = Self { first_root: NONE, first_child: blank.clone(), next_sibling: blank };
        for (id, context) in contexts.rows() {
            let head =
                context.parent.map_or(&mut walk.first_root, |parent| &mut walk.first_child[parent.index()]);
            walk.next_sibling[id.index()] = std::mem::replace(head, id.index() as u32);
        }
        walk
    }

    /// Gives `visit` each context that lies below another of its group. Groups are numbered up to `groups`.
    pub fn nested(
        &self,
        groups: usize,
        group: impl Fn(Id<Context>) -> Option<usize>,
        mut visit: impl FnMut(Id<Context>),
    ) {
        let (mut active, mut path, mut next) = (vec![0u32; groups], Vec::new(), self.first_root);
        loop {
            if next != NONE {
                let entered = Id::new(next as usize);
                if let Some(group) = group(entered) {
                    if active[group] > 0 {
                        visit(entered);
                    }
                    active[group] += 1;
                }
                path.push(entered);
                next = self.first_child[entered.index()];
            } else if let Some(left) = path.pop() {
                group(left).into_iter().for_each(|group| active[group] -= 1);
                next = self.next_sibling[left.index()];
            } else {
                return;
            }
        }
    }
}

impl Profile {
    /// The cost in and below each of `groups` sets of functions, or `None` for one that never ran.
    pub fn inclusive_by_group(
        &self,
        groups: usize,
        group: impl Fn(Id<Function>) -> Option<usize>,
    ) -> Vec<Option<u64>> {
        let (mut costs, is_folded) = (self.inclusive_costs(), self.is_folded());
        let group = |id: Id<Context>| group(self.contexts[id].function);
        let mut is_nested = vec![false; costs.len()];
        Walk::of(&self.contexts).nested(groups, group, |id| is_nested[id.index()] = true);
        costs
            .iter_mut()
            .zip(self.contexts.iter())
            .filter(|(_, it)| is_folded(it))
            .for_each(|(cost, _)| *cost = 0);
        for call in self.folded_calls.iter().filter(|call| group(call.from) != group(call.to)) {
            costs[call.to.index()] = costs[call.to.index()].saturating_add(call.outermost);
        }
        let (mut sums, all) = (vec![None; groups], self.total_cost());
        for ((id, _), cost) in self.contexts.rows().zip(costs) {
            if let Some(group) = group(id) {
                let sum: &mut u64 = sums[group].get_or_insert(0);
                *sum = all.min(sum.saturating_add(if is_nested[id.index()] { 0 } else { cost }));
            }
        }
        sums
    }
}
