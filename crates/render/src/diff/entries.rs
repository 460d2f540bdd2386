//! A region for each of its entries, where a harness decides how many there are.

use super::Change;
use super::held::CostPair;
use std::collections::BTreeMap;
use whycpu_profile::{Cost, Id, Profile, Region};

/// A region that both sides have entered.
#[derive(Clone, Copy, Debug)]
pub(super) struct Entered<'a>(pub [&'a Region; 2]);

impl<'a> Entered<'a> {
    /// Them all, by name.
    pub fn all(sides: [&'a Profile; 2]) -> BTreeMap<&'a str, Self> {
        let [old, new] = sides.map(|side| {
            let regions =
                side.exact.iter().flat_map(|exact| &exact.regions).filter(|region| region.entries > 0);
            regions.map(|region| (region.name.as_str(), region)).collect::<BTreeMap<_, _>>()
        });
        new.into_iter().filter_map(|(name, new)| Some((name, Self([old.get(name)?, new])))).collect()
    }

    pub fn entries(self) -> [u64; 2] {
        self.0.map(|region| region.entries)
    }

    /// Whether the sides have entered it a different number of times.
    pub fn is_recounted(self) -> bool {
        self.0[0].entries != self.0[1].entries
    }

    /// Whether an entry looks like one iteration. If it is a whole loop there is just one, or, as the harness tries
    /// longer and longer loops, the first is far cheaper than the rest.
    pub fn is_iteration(self) -> bool {
        self.0.iter().all(|region| {
            let ((first, firsts), (later, laters)) =
                (first(region, Cost::DEFAULT), later(region, Cost::DEFAULT));
            region.entries > 1 && (firsts == 0 || laters == 0 || first / firsts >= later / laters / 2)
        })
    }

    /// What one entry costs, to the nearest whole number.
    pub fn per_entry(self, cost: CostPair) -> Change {
        Change::exact(self.comparable(cost).map(|(sum, entries)| sum.saturating_add(entries / 2) / entries))
    }

    /// What NEW's entries cost, and what as many would in OLD. Unlike [`Self::per_entry`], this keeps fractions.
    pub fn levelled(self, cost: CostPair) -> Change {
        let [(old, old_entries), (new, new_entries)] = self.comparable(cost);
        Change::exact([old, new]).with_old_scaled([old_entries, new_entries])
    }

    /// For each side, a cost and the number of entries that had it. A thread's first entry finds everything cold,
    /// and would weigh more on the side with fewer, so it is left out, or else compared alone.
    fn comparable(self, cost: CostPair) -> [(u64, u64); 2] {
        let both =
            |part: fn(&Region, Id<Cost>) -> (u64, u64)| [0, 1].map(|side| part(self.0[side], cost[side]));
        let knows_firsts = self.0.iter().all(|region| region.first_entries > 0);
        let parts = [both(later), both(first)].into_iter().filter(|_| knows_firsts);
        let all = both(|region, cost| (region.costs[cost], region.entries));
        parts.chain([all]).find(|part| part.iter().all(|&(_, entries)| entries > 0)).unwrap_or(all)
    }
}

fn first(region: &Region, cost: Id<Cost>) -> (u64, u64) {
    (region.first_costs[cost], region.first_entries)
}

fn later(region: &Region, cost: Id<Cost>) -> (u64, u64) {
    let (spent, entries) = first(region, cost);
    (region.costs[cost].saturating_sub(spent), region.entries.saturating_sub(entries))
}
