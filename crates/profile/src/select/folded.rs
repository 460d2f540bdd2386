//! Narrows the folded call paths of a profile, whose costs are known only by function and by call.

use crate::{Context, Costs, FOLDED, Id, Profile};
use rustc_hash::{FxHashMap, FxHashSet};

impl Profile {
    /// Keeps the folded calls into and out of the contexts that are `inside` the chosen functions, and marks their
    /// ends as `kept`. `costs` are the inclusive ones from before the selection.
    ///
    /// What a chosen function's callees cost in a folded context is known, but not where. It becomes the cost of
    /// that context itself, so that the function's inclusive cost and the total stay exact.
    pub(super) fn select_folded_calls(&mut self, inside: &[bool], kept: &mut [bool], costs: &[Costs]) {
        self.folded_calls
            .retain(|call| inside[call.to.index()] || inside[call.from.index()] && !call.inclusive.is_zero());
        let fold_function = self.fold_function();
        let mut entered: FxHashMap<Id<Context>, Costs> = FxHashMap::default();
        for call in &self.folded_calls {
            (kept[call.from.index()], kept[call.to.index()]) = (true, true);
            let is_cut = |fold: &Id<Context>| {
                Some(self.contexts[*fold].function) == fold_function && !inside[fold.index()]
            };
            if let Some(fold) =
                self.contexts[call.to].parent.filter(is_cut).filter(|_| !inside[call.from.index()])
            {
                *entered.entry(fold).or_default() += &call.outermost;
            }
        }
        for (fold, entered) in &mut entered {
            *entered =
                entered.iter().map(|(cost, amount)| (cost, amount.min(costs[fold.index()][cost]))).collect();
        }
        for context in self.contexts.iter() {
            if let Some(left) = context.parent.and_then(|parent| entered.get_mut(&parent)) {
                *left = left
                    .iter()
                    .map(|(cost, amount)| (cost, amount.saturating_sub(context.costs[cost])))
                    .collect();
            }
        }
        let has_rest = entered.values().any(|costs| !costs.is_zero());
        entered.into_iter().for_each(|(fold, costs)| self.contexts[fold].costs = costs);
        if has_rest {
            self.caveats.push(format!("Some of what the selected functions call cannot be told apart, and is the own cost of {FOLDED}."));
        }
    }

    /// Keeps the folded calls into the contexts that are `kept` for their modules, and marks their callers so too. The
    /// inclusive cost of such a call cannot be split by module, so only the callee's own is left of it.
    pub(super) fn select_folded_calls_by_module(&mut self, kept: &mut [bool]) {
        self.folded_calls.retain(|call| kept[call.to.index()]);
        let mut narrowed = FxHashSet::default();
        for call in &mut self.folded_calls {
            kept[call.from.index()] = true;
            if !call.inclusive.is_zero() {
                call.inclusive = if narrowed.insert(call.to) {
                    self.contexts[call.to].costs.clone()
                } else {
                    Costs::default()
                };
                call.outermost = call.inclusive.clone();
            }
        }
        if !narrowed.is_empty() {
            self.caveats.push(format!(
                "Under {FOLDED}, callees cannot be told apart by module, so inclusive costs are too low here. The \
                 report without a module has them."
            ));
        }
    }
}
