//! The metrics that a plan's events give.

use super::Plan;
use crate::Prober;
use crate::event::Modifiers;
use crate::metrics::{ELAPSED, Formula, Recipe};
use whycpu_profile::Count;

/// A metric whose events are all there.
#[derive(Debug)]
pub(super) struct Derived {
    pub recipe: &'static Recipe,
    formula: &'static Formula,
    /// Each event's name and index.
    pub inputs: Vec<(&'static str, usize)>,
    /// The group that holds all its hardware events, unless they do not fit in one.
    pub group: Option<usize>,
}

impl Plan {
    /// The events of a ratio must see the same modes and the same cores, or it means nothing.
    pub(super) fn derive(&self, recipe: &'static Recipe, prober: &Prober) -> Option<Derived> {
        let named = |name| self.counted().filter(move |&event| self.events[event].definition.name == name);
        let view = |event: usize| {
            let cpus: Vec<_> = self.events[event].definition.encodings.iter().map(|own| &own.cpus).collect();
            (self.modifiers(event).filters(), cpus)
        };
        let agrees = |first: usize, event: usize| match self.events[event].definition.is_clock() {
            true => view(first).0 == Modifiers::default(),
            false => view(first) == view(event),
        };
        // This spares finding out the design of the cores.
        if !self.counted().any(|event| recipe.uses(&self.events[event].definition.name)) {
            return None;
        }
        recipe.formulas(|| prober.catalog.design()).find_map(|formula| {
            named(formula.events().next()?).find_map(|first| {
                let input =
                    |name| Some((name, named(name).find(|&event| event == first || agrees(first, event))?));
                Some(Derived {
                    recipe,
                    formula,
                    inputs: formula.events().map(input).collect::<Option<_>>()?,
                    group: None,
                })
            })
        })
    }

    /// Each metric's value, from the count in each slot.
    pub(crate) fn metrics(&self, elapsed_ns: u64, count: impl Fn(usize) -> Count) -> Vec<Option<f64>> {
        let evaluate = |metric: &Derived| {
            metric.formula.evaluate(|name| {
                if name == ELAPSED {
                    return Some(elapsed_ns as f64);
                }
                let &(_, event) = metric.inputs.iter().find(|(input, _)| *input == name)?;
                let together = metric.group.and_then(|group| self.slot_in(group, event));
                Some(count(together.or(self.home[event])?).value? as f64)
            })
        };
        self.metrics.iter().map(evaluate).collect()
    }

    fn slot_in(&self, group: usize, event: usize) -> Option<usize> {
        self.groups[group].clone().find(|&slot| self.slots[slot] == event)
    }
}
