//! Narrows the folded call paths of a profile, whose costs are known only by function and by call.

use crate::{Context, FOLDED, Id, Profile};
use rustc_hash::{FxHashMap, FxHashSet};

impl Profile {
    /// Keeps the folded calls into and out of the contexts that are `inside` the chosen functions, and marks their
    /// ends as `kept`. `costs` are the inclusive ones from before the selection.
    ///
    /// What a chosen function's callees cost in a folded context is known, but not where. It becomes the cost of
    /// that context itself, so that the function's inclusive cost and the total stay exact.
    pub(super) fn select_folded_calls(&mut self, inside: &[bool], kept: &mut [bool], costs: &[u64]) {
        self.folded_calls
            .retain(|call| inside[call.to.index()] || inside[call.from.index()] && call.inclusive > 0);
        let fold_function = self.fold_function();
        let mut entered: FxHashMap<Id<Context>, u64> = FxHashMap::default();
        for call in &self.folded_calls {
            (kept[call.from.index()], kept[call.to.index()]) = (true, true);
            let is_cut = |fold: &Id<Context>| {
                Some(self.contexts[*fold].function) == fold_function && !inside[fold.index()]
            };
            if let Some(fold) =
                self.contexts[call.to].parent.filter(is_cut).filter(|_| !inside[call.from.index()])
            {
                let cost = entered.entry(fold).or_default();
                *cost = costs[fold.index()].min(cost.saturating_add(call.outermost));
            }
        }
        for context in self.contexts.iter() {
            if let Some(cost) = context.parent.and_then(|parent| entered.get_mut(&parent)) {
                *cost = cost.saturating_sub(context.cost);
            }
        }
        entered.iter().for_each(|(&fold, &cost)| self.contexts[fold].cost = cost);
        if entered.values().any(|cost| *cost > 0) {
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
            if call.inclusive > 0 {
                call.inclusive = if narrowed.insert(call.to) { self.contexts[call.to].cost } else { 0 };
                call.outermost = call.inclusive;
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
