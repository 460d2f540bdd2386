//! Gives two profiles one table of costs, so that their values can be added.

use super::MergeError;
use crate::{Cost, CostTable, Id, Profile};
use std::collections::BTreeSet;

/// Leaves both profiles with the costs that both have, in the order of `sum`. A cost that one of them did not
/// measure has no sum, and is dropped with a caveat.
pub(super) fn keep_common(sum: &mut Profile, part: &mut Profile) -> Result<(), MergeError> {
    if *sum.costs == *part.costs && are_simulated_alike(sum, part) {
        return Ok(());
    }
    let names = [&*sum, &*part].map(|profile| profile.costs[Cost::DEFAULT].name.clone());
    let is_timed = |profile: &Profile| profile.sampling.as_ref().is_some_and(|sampling| sampling.rate_hz > 0);
    if common(sum, part).is_none() && is_timed(sum) && is_timed(part) {
        // Samples that come at a known rate stand for CPU time, whichever event took them.
        sum.unweigh_samples();
        part.unweigh_samples();
    }
    let [ours, theirs] = names;
    let common = common(sum, part).ok_or(MergeError::Costs(ours, theirs))?;
    let dropped = sum.costs.iter().chain(part.costs.iter()).filter(|cost| !common.contains(cost));
    let caveat = |cost: &Cost| match sum.costs.contains(cost) && part.costs.contains(cost) {
        true => format!("The captures were not simulated alike, so {} is left out.", cost.name),
        false => format!("Only some of the captures have {}, so it is left out.", cost.name),
    };
    let caveats: BTreeSet<_> = dropped.map(caveat).collect();
    sum.caveats.extend(caveats);
    sum.keep_costs(&common);
    part.keep_costs(&common);
    Ok(())
}

fn common(sum: &Profile, part: &Profile) -> Option<CostTable> {
    let adds_up = |cost: &Cost| are_simulated_alike(sum, part) || !cost.depends_on_simulation();
    CostTable::of(sum.costs.iter().filter(|cost| part.costs.contains(cost) && adds_up(cost)).cloned())
}

fn are_simulated_alike(sum: &Profile, part: &Profile) -> bool {
    let simulation = |profile: &Profile| profile.exact.as_ref().and_then(|exact| exact.simulation);
    simulation(sum) == simulation(part)
}

impl Profile {
    /// Takes `unknown` costs out, which renumbers those after them. The default cost is not among them.
    pub fn drop_costs(&mut self, unknown: &[Id<Cost>]) {
        let kept = self.costs.rows().filter(|(id, _)| !unknown.contains(id)).map(|(_, cost)| cost.clone());
        CostTable::of(kept).inspect(|table| self.keep_costs(table));
    }

    /// Makes `table`, which has some of this profile's costs, its table.
    pub fn keep_costs(&mut self, table: &CostTable) {
        let ids: Vec<Option<Id<Cost>>> =
            self.costs.iter().map(|cost| table.iter().position(|kept| kept == cost).map(Id::new)).collect();
        self.for_each_costs(|costs| {
            *costs = costs.iter().filter_map(|(cost, amount)| Some((ids[cost.index()]?, amount))).collect();
        });
        if let Some(sampling) = &mut self.sampling {
            sampling.samples.retain(|sample| !sample.weight.is_zero());
        }
        self.costs = table.clone();
    }

    /// Makes each sample of the default cost weigh 1, and drops the others.
    fn unweigh_samples(&mut self) {
        if self.costs[Cost::DEFAULT] == Cost::samples() || !self.has_stacks() {
            return;
        }
        let (stacks, mut samples) = self.take_samples();
        samples.retain(|sample| sample.weight.default_cost() > 0);
        samples.iter_mut().for_each(|sample| sample.weight = 1.into());
        self.derive_from_samples(&stacks, samples);
        self.costs = CostTable::new(Cost::samples());
    }
}
