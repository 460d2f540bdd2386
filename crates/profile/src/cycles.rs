//! Estimated cycles: all that `exact` has counted, weighed into one figure. `docs/simulation.md` has the method.

use crate::{Cost, Costs, Id, Profile, Unit};

/// The cycles that one of each cost stands for, where an ordinary instruction is 1. Other costs add nothing.
const WEIGHTS: [(&str, u64); 11] = [
    ("instructions", 1),
    ("syscalls", 2500),
    ("allocations", 10),
    ("slow_cycles", 1),
    ("mispredictions", 45),
    ("i1_misses", 6),
    ("d1_misses", 2),
    ("ll_misses", 18),
    ("random_d1_misses", 6),
    ("random_ll_misses", 70),
    ("new_pages", 12_000),
];

/// How many bytes a `rep` instruction covers in a cycle.
pub const REP_BYTES_PER_CYCLE: u64 = 8;

impl Cost {
    /// All that was counted, weighed into one figure.
    pub fn estimated_cycles() -> Self {
        Self::new("estimated_cycles", Unit::Count, "estimated cycle", "estimated cycles")
    }

    /// How many estimated cycles one of this cost adds.
    pub fn cycles(&self) -> f64 {
        if self.name == "rep_bytes" { 1.0 / REP_BYTES_PER_CYCLE as f64 } else { self.whole_cycles() as f64 }
    }

    /// Whether this cost of `exact` would differ under another [`Simulation`](crate::Simulation), or under none.
    pub fn depends_on_simulation(&self) -> bool {
        !["instructions", "syscalls", "rep_bytes", "allocations", "allocated_bytes"]
            .contains(&self.name.as_str())
    }

    fn whole_cycles(&self) -> u64 {
        WEIGHTS.iter().find(|(name, _)| *name == self.name).map_or(0, |&(_, weight)| weight)
    }
}

impl Profile {
    /// Adds each cost, by its weight, to the cost `cycles` of every row.
    ///
    /// That must hold the cycles of `rep` instructions already. They are fractions, and rounding those row by row
    /// would keep the rows from adding up.
    pub fn weigh_costs_into(&mut self, cycles: Id<Cost>) {
        let weights: Vec<u64> = self.costs.iter().map(Cost::whole_cycles).collect();
        self.for_each_costs(|costs: &mut Costs| {
            let weighed = costs.iter().map(|(cost, amount)| amount.wrapping_mul(weights[cost.index()]));
            costs.add(cycles, weighed.fold(0, u64::wrapping_add));
        });
    }
}
