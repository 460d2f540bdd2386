//! What a source line or an inlined function costs with its callees, wherever its code lies.

use crate::{Cost, Function, Id, Location, Profile};
use rustc_hash::FxHashMap;

/// The part of some cost that lies in the wanted code, and the whole of it.
#[derive(Clone, Copy, Default)]
struct Portion {
    within: u64,
    whole: u64,
}

impl Portion {
    fn add(&mut self, amount: u64, is_within: bool) {
        self.whole = self.whole.saturating_add(amount);
        self.within = self.within.saturating_add(if is_within { amount } else { 0 });
    }

    fn share(self) -> f64 {
        self.within as f64 / self.whole.max(1) as f64
    }
}

impl Profile {
    /// The `cost` of the code at `wanted` locations, of what is inlined there, and of what that calls.
    ///
    /// Code that runs below itself adds once. In a counted profile that is an estimate, since call sites are summed
    /// over contexts; any other result is exact.
    pub fn inclusive_at(&self, cost: Id<Cost>, wanted: impl Fn(&Location) -> bool) -> u64 {
        let within = self.locations_within(wanted);
        let is_within = |location: Option<Id<Location>>| location.is_some_and(|id| within[id.index()]);
        let Some(sampling) = self.sampling.as_ref().filter(|_| self.has_stacks()) else {
            return self.inclusive_by_sites(cost, is_within);
        };
        let mut inside: Vec<bool> = Vec::with_capacity(sampling.stacks.len());
        for stack in sampling.stacks.iter() {
            inside.push(is_within(stack.step.location) || stack.parent.is_some_and(|it| inside[it.index()]));
        }
        let samples =
            sampling.samples.iter().filter(|sample| sample.stack.is_some_and(|it| inside[it.index()]));
        samples.map(|sample| sample.weight[cost]).sum()
    }

    fn inclusive_by_sites(&self, cost: Id<Cost>, is_within: impl Fn(Option<Id<Location>>) -> bool) -> u64 {
        let mut own = vec![None; self.functions.len()];
        let mut calls: FxHashMap<(Id<Function>, Id<Function>), Portion> = FxHashMap::default();
        for (id, function) in self.functions.rows() {
            if !function.locations().map(Some).any(&is_within) {
                continue;
            }
            let own = own[id.index()].insert(Portion::default());
            function.sites.iter().for_each(|site| own.add(site.costs[cost], is_within(site.location)));
            for site in &function.call_sites {
                calls
                    .entry((id, site.callee))
                    .or_default()
                    .add(site.inclusive[cost], is_within(site.location));
            }
        }
        let sum =
            own.iter().flatten().chain(calls.values()).fold(0u64, |sum, it| sum.saturating_add(it.within));
        if calls.values().all(|portion| portion.within == 0) {
            return sum;
        }
        // For each context, the share of its cost that has a wanted call among its callers.
        let mut below: Vec<f64> = Vec::with_capacity(self.contexts.len());
        let (mut estimate, mut is_nested) = (0.0, false);
        for context in self.contexts.iter() {
            let share = context.parent.map_or(0.0, |parent| {
                let (caller, above) = (self.contexts[parent].function, below[parent.index()]);
                let called = own[caller.index()].and_then(|_| calls.get(&(caller, context.function)));
                above + (1.0 - above) * called.map_or(0.0, |portion| portion.share())
            });
            let itself = own[context.function.index()];
            is_nested |= share > 0.0 && itself.is_some();
            estimate +=
                context.costs[cost] as f64 * (share + (1.0 - share) * itself.map_or(0.0, Portion::share));
            below.push(share);
        }
        if is_nested { estimate.round() as u64 } else { sum.min(self.sums_of(cost).total()) }
    }
}
