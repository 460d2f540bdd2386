//! One cost of the whole, of each region and of each chosen function: what a gate holds to its limit.

use super::chosen::{Chooser, Chosen};
use super::matching::Aligned;
use super::noise::Scale;
use super::{Change, Named, paired};
use crate::Error;
use whycpu_profile::{Cost, Id, Kind, Profile};

/// A cost, by its id in OLD and in NEW.
pub(super) type CostPair = [Id<Cost>; 2];

/// The changes in one cost.
#[derive(Debug)]
pub(super) struct Held {
    pub cost: CostPair,
    pub scale: Scale,
    pub total: Change,
    pub regions: Vec<Named>,
    /// The functions that were asked for by name, with their callees.
    pub chosen: Vec<Chosen>,
}

impl Held {
    pub fn new(
        sides: [&Profile; 2],
        aligned: &Aligned,
        cost: CostPair,
        chosen: &[String],
    ) -> Result<Self, Error> {
        let scale = Scale::of(sides, cost)?;
        let regions = paired([0, 1].map(|side| {
            let regions = sides[side].exact.iter().flat_map(|exact| &exact.regions);
            regions.map(move |region| (&region.name, region.costs[cost[side]]))
        }));
        Ok(Self {
            total: scale.change(totals(sides, cost)),
            regions: regions.map(|(name, counts)| Named::new(name, counts, &scale)).collect(),
            chosen: Chooser { sides, aligned, cost, scale: &scale }.choose(chosen)?,
            cost,
            scale,
        })
    }
}

/// The costs that are `named`. With none, the one that is shown, and estimated cycles if both sides have them.
pub(super) fn costs_to_hold(sides: [&Profile; 2], named: &[String]) -> Result<Vec<CostPair>, Error> {
    if named.is_empty() {
        let cycles = pair(sides, &Cost::estimated_cycles().name).filter(|_| sides[0].run.kind == Kind::Exact);
        return Ok([sides.map(Profile::shown)].into_iter().chain(cycles).collect());
    }
    let mut costs = Vec::new();
    for name in named {
        let [old, new] = [(0, "OLD"), (1, "NEW")].map(|(side, label)| {
            sides[side].costs.find(name).map_err(|error| Error::Unsuited(format!("in {label}: {error}")))
        });
        let cost = [old?, new?];
        costs.extend((!costs.contains(&cost)).then_some(cost));
    }
    Ok(costs)
}

/// The cost called `name`, if both sides have it and mean the same by it.
pub(super) fn pair(sides: [&Profile; 2], name: &str) -> Option<CostPair> {
    let [old, new] = sides.map(|side| side.costs.ids().find(|&cost| side.costs[cost].name == name));
    let [old_caches, new_caches] =
        sides.map(|side| side.exact.as_ref()?.simulation.map(|it| [it.i1, it.d1, it.ll]));
    (old_caches == new_caches || !sides[1].costs[new?].depends_on_simulation()).then_some([old?, new?])
}

/// All such costs.
pub(super) fn common_costs(sides: [&Profile; 2]) -> impl Iterator<Item = CostPair> {
    sides[1].costs.iter().filter_map(move |cost| pair(sides, &cost.name))
}

pub(super) fn totals(sides: [&Profile; 2], cost: CostPair) -> [u64; 2] {
    [0, 1].map(|side| sides[side].sums_of(cost[side]).total())
}
