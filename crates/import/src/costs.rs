//! Gives other tools' costs the names that whycpu has for the same.

use crate::limits::MAX_COSTS;
use anyhow::{Context, Result, ensure};
use whycpu_profile::{Cost, CostTable, Costs, Unit};

/// Sums stay below this, so that none in a view can overflow.
const MAX_TOTAL: u64 = 1 << 62;

/// The cost that a file calls `name`. whycpu's exports leave the unit out of some names.
pub fn cost(name: &str, unit: Unit) -> Cost {
    let own = [Cost::instructions(), Cost::samples(), Cost::wall_time(), Cost::waiting(), Cost::threads()];
    let is_it = |own: &Cost| {
        own.name == name || unit == Unit::Nanoseconds && own.name.strip_suffix("_ns") == Some(name)
    };
    own.into_iter().find(is_it).unwrap_or_else(|| Cost::event(name, unit))
}

/// The table of `costs`, the default first.
pub fn table(costs: Vec<Cost>) -> Result<CostTable> {
    ensure!(costs.len() <= MAX_COSTS, "it has {} kinds of cost, past the limit of {MAX_COSTS}", costs.len());
    for (index, cost) in costs.iter().enumerate() {
        ensure!(
            costs[..index].iter().all(|it| it.name != cost.name),
            "it has the cost {:?} twice",
            cost.name
        );
    }
    CostTable::of(costs).context("it does not say what it counts")
}

/// Adds `more` to `total`, unless that could not be true.
pub fn add_checked(total: &mut Costs, more: &Costs) -> Result<()> {
    let fits = more.iter().all(|(cost, amount)| total[cost].saturating_add(amount) < MAX_TOTAL);
    ensure!(fits, "its costs are too large to be true");
    *total += more;
    Ok(())
}
