//! Takes recursion out of call sites that have simply added up each call's costs.
//!
//! Such a gross sum is exact unless the call leads back into its caller. If it does, the contexts tell how much belongs
//! to each callee, but not to each of several call sites of one callee. Those share it in proportion to their sums.

use crate::walk::{Visit, Walk};
use crate::{CallSite, CallSites, Cost, Costs, Function, Id, Profile, Thread, apportion};
use rustc_hash::FxHashMap;

/// A function in one thread, or in all together.
type Caller = (Id<Function>, Option<Id<Thread>>);

/// What the contexts say that a function's calls cost.
#[derive(Default)]
struct NetCosts {
    /// By callee, in its order.
    callees: Vec<(Id<Function>, Costs)>,
    /// Its inclusive costs less its own. Below a folded context, the callee of a cost is not known.
    total: Costs,
}

impl Profile {
    /// Turns the gross costs of the call sites into those that [`CallSite::inclusive`] describes. The call sites name
    /// their threads if `by_thread`.
    pub fn fit_call_sites_to_contexts(&mut self, by_thread: bool) {
        let mut net = self.net_costs(by_thread);
        let fold = self.fold_function();
        for (&(caller, thread), net) in &mut net {
            net.callees.retain(|(callee, _)| Some(*callee) != fold);
            net.callees.sort_unstable_by_key(|(callee, _)| *callee);
            // A cost needs a call site to go to, even if the call was not seen.
            let unseen = |&(callee, _): &(_, Costs)| CallSite {
                position: None,
                callee,
                calls: 0,
                inclusive: Costs::default(),
                thread,
                location: None,
            };
            self.functions[caller].call_sites.extend(net.callees.iter().map(unseen));
        }
        let nothing = NetCosts::default();
        for (index, function) in self.functions.iter_mut().enumerate() {
            let (caller, sites) = (Id::new(index), &mut function.call_sites);
            CallSite::merge(sites);
            sites
                .iter_mut()
                .filter(|site| site.callee == caller)
                .for_each(|site| site.inclusive = Costs::default());
            sites.sort_by_key(|site| (site.thread, site.callee));
            for sites in sites.chunk_by_mut(|a, b| a.thread == b.thread) {
                let net = net.get(&(caller, sites[0].thread)).unwrap_or(&nothing);
                self.costs.ids().for_each(|cost| fit(sites, net, cost));
            }
            sites.retain(|site| site.calls > 0 || !site.inclusive.is_zero());
            CallSite::merge(sites);
        }
    }

    fn net_costs(&self, by_thread: bool) -> FxHashMap<Caller, NetCosts> {
        let (mut net, mut calls) = (FxHashMap::<Caller, NetCosts>::default(), CallSites::default());
        let (fold, mut open) = (self.fold_function(), Vec::<(Id<Function>, Costs)>::new());
        let caller_at =
            |id| (self.contexts[id].function, Some(self.contexts[id].thread).filter(|_| by_thread));
        let mut is_in_fold = false;
        for visit in Walk::of(&self.contexts).visits() {
            match visit {
                Visit::Enter(id) => {
                    let (caller, own) = (caller_at(id), &self.contexts[id].costs);
                    match open.last_mut().filter(|(function, _)| Some(*function) == fold) {
                        Some((_, folded)) => {
                            *folded += own;
                            net.entry(caller).or_default().total -= own;
                            is_in_fold = true;
                        }
                        None => {
                            calls.thread = caller.1;
                            calls.enter(None, caller.0, 0);
                            open.push((caller.0, own.clone()));
                        }
                    }
                }
                // The children of a folded context have none themselves.
                Visit::Leave(_) if std::mem::take(&mut is_in_fold) => {}
                Visit::Leave(_) => {
                    let (_, inclusive) = open.pop().unwrap_or((Id::new(0), Costs::default()));
                    calls.leave(&inclusive);
                    open.last_mut().into_iter().for_each(|(_, caller)| *caller += &inclusive);
                }
            }
        }
        for call in self.folded_calls.iter().filter(|call| !call.outermost.is_zero()) {
            if caller_at(call.from) != caller_at(call.to) {
                net.entry(caller_at(call.to)).or_default().total += &call.outermost;
            }
        }
        for (caller, site) in calls.into_rows().into_iter().filter(|(_, site)| !site.inclusive.is_zero()) {
            let net = net.entry((caller, site.thread)).or_default();
            net.total += &site.inclusive;
            net.callees.push((site.callee, site.inclusive));
        }
        net
    }
}

/// Makes one `cost` of `sites`, which are one caller's and in order of callee, add up to what `net` has.
fn fit(sites: &mut [CallSite], net: &NetCosts, cost: Id<Cost>) {
    // A sum that has wrapped below 0 comes from a thread that vanished.
    let positive = |amount: u64| amount.cast_signed().max(0).cast_unsigned();
    let total = positive(net.total[cost]);
    if sites.iter().try_fold(0u64, |sum, site| sum.checked_add(site.inclusive[cost])) == Some(total) {
        return;
    }
    let gross = |site: &CallSite| positive(site.inclusive[cost]);
    let mut callees: Vec<_> = sites.chunk_by_mut(|a, b| a.callee == b.callee).collect();
    let sums = callees.iter().map(|sites| {
        let found = net.callees.binary_search_by_key(&sites[0].callee, |(callee, _)| *callee);
        (sum(sites.iter().map(gross)), found.map_or(0, |index| positive(net.callees[index].1[cost])))
    });
    let shares = shares(total, &sums.collect::<Vec<_>>());
    for (sites, share) in callees.iter_mut().zip(shares) {
        let mut weights: Vec<_> = sites.iter().map(gross).collect();
        if weights.iter().all(|&weight| weight == 0) {
            weights[0] = 1;
        }
        for (site, part) in sites.iter_mut().zip(apportion(share, weights.iter().copied())) {
            site.inclusive.add(cost, part.wrapping_sub(site.inclusive[cost]));
        }
    }
}

/// Divides `total` among callees, given the gross and the net cost of each.
///
/// The net costs are the answer wherever the contexts hold the true call paths. Deep recursion and folding blur
/// those, and then a callee's gross cost is still the most that it can have.
fn shares(total: u64, callees: &[(u64, u64)]) -> Vec<u64> {
    let (mut shares, mut left) = (vec![0; callees.len()], total);
    for limit in [u64::min, |gross, _| gross, u64::max] {
        let room: Vec<_> =
            callees.iter().zip(&shares).map(|(&(gross, net), share)| limit(gross, net) - share).collect();
        let given = left.min(sum(room.iter().copied()));
        shares
            .iter_mut()
            .zip(apportion(given, room.iter().copied()))
            .for_each(|(share, part)| *share += part);
        left -= given;
        if left == 0 {
            return shares;
        }
    }
    // A thread that was killed has no gross costs for its open calls, and under a folded context no net ones either.
    let rest = apportion(left, shares.iter().map(|share| share.saturating_add(1)));
    shares.iter().zip(rest).map(|(share, part)| share + part).collect()
}

fn sum(amounts: impl Iterator<Item = u64>) -> u64 {
    amounts.fold(0, u64::saturating_add)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_callee_gets_its_net_cost_but_no_more_than_its_gross_one_while_another_has_room() {
        assert_eq!(shares(30, &[(10, 10), (90, 20)]), [10, 20]);
        assert_eq!(shares(30, &[(10, 25), (90, 5)]), [10, 20]);
        assert_eq!(shares(40, &[(10, 0), (70, 0)]), [5, 35]);
        assert_eq!(shares(30, &[(0, 25), (5, 5)]), [25, 5]);
        assert_eq!(shares(40, &[(29, 0), (0, 0)]), [40, 0]);
    }
}
