//! Which events are counted, and which of them share the hardware at the same time.

mod caveats;
mod packing;

use crate::event::{Modifiers, Source};
use crate::metrics::{ELAPSED, Formula, RECIPES, Recipe};
use crate::{Access, Choice, Error, EventSpec, Prober};
use std::ops::Range;
use whycpu_profile::{Count, CountedEvent, Counters};

/// A group is read in one call, into a buffer that the kernel limits.
pub(crate) const LARGEST_GROUP: usize = 256;

/// Events, packed into groups.
///
/// An event that several ratios need may be in several groups. Each such place is a *slot*.
#[derive(Debug)]
pub struct Plan {
    /// The events as chosen.
    pub events: Vec<EventSpec>,
    /// Whether each can be counted.
    pub access: Vec<Access>,
    /// What limits trust in the counts, one sentence each.
    pub caveats: Vec<String>,
    /// The event in each slot.
    pub(crate) slots: Vec<usize>,
    /// The slots of each group. The first group holds events that never wait for a counter, and may be empty.
    pub(crate) groups: Vec<Range<usize>>,
    /// The slot that each event's own row is read from.
    home: Vec<Option<usize>>,
    metrics: Vec<Derived>,
    pmu: bool,
}

/// A metric whose events are all there.
#[derive(Debug)]
struct Derived {
    recipe: &'static Recipe,
    formula: &'static Formula,
    /// Each event's name and index.
    inputs: Vec<(&'static str, usize)>,
    /// The group that holds all its hardware events, unless they do not fit in one.
    group: Option<usize>,
}

impl Plan {
    /// Plans the events of `choice`.
    ///
    /// # Errors
    /// An event is unknown, or this user may count none of them.
    pub fn new(prober: &Prober, choice: &Choice) -> Result<Self, Error> {
        let (events, missing) = choice.resolve(prober)?;
        let mut plan = Self::of_events(prober, events, choice.whole_cpus)?;
        if !missing.is_empty() {
            plan.caveats.push(format!(
                "The events for these metrics cannot be counted here: {}.",
                missing.join(", ")
            ));
        }
        Ok(plan)
    }

    /// Plans a list of events.
    ///
    /// # Errors
    /// This user may count none of them.
    pub fn of_events(prober: &Prober, events: Vec<EventSpec>, whole_cpus: bool) -> Result<Self, Error> {
        let leader = |event: &EventSpec| {
            events.iter().find(|first| first.braces.is_some() && first.braces == event.braces)
        };
        let access: Vec<Access> = events.iter().map(|event| prober.access(event, leader(event))).collect();
        caveats::refuse_if_forbidden(&access, prober.reach)?;
        let pmu = prober.catalog.has_pmu();
        let (slots, groups, home, metrics, caveats) = Default::default();
        let mut plan = Self { events, access, caveats, slots, groups, home, metrics, pmu };
        // On whole CPUs the clocks run while idle, so they say nothing about use.
        let recipes = RECIPES.iter().filter(|recipe| !whole_cpus || recipe.name != "cpus-used");
        plan.metrics = recipes.filter_map(|recipe| plan.derive(recipe, prober)).collect();
        plan.pack(prober);
        plan.explain(prober);
        Ok(plan)
    }

    /// The events and metrics, with nothing counted yet.
    pub fn describe(&self) -> Counters {
        let describe = |(EventSpec { typed, definition, .. }, access): (&EventSpec, &Access)| CountedEvent {
            name: typed.clone(),
            canonical: definition.name.clone(),
            description: definition.description.clone(),
            unit: definition.unit.clone(),
            scale: definition.scale,
            hardware: definition.source.needs_counter(),
            user_only: *access == Access::UserOnly && !definition.is_clock(),
            problem: if let Access::None(obstacle) = access { Some(obstacle.to_string()) } else { None },
        };
        Counters {
            events: self.events.iter().zip(&self.access).map(describe).collect(),
            metrics: self.recipes().map(Recipe::describe).collect(),
            pmu: self.pmu,
            ..Counters::default()
        }
    }

    /// The metrics that can be worked out from the events.
    pub fn recipes(&self) -> impl Iterator<Item = &'static Recipe> {
        self.metrics.iter().map(|metric| metric.recipe)
    }

    /// The countable events in batches, each of which the hardware holds at once.
    pub fn batches(&self) -> Vec<Vec<EventSpec>> {
        let takes_counters = |events: &[usize]| events.iter().any(|&event| self.needs_counter(event));
        let mut batches: Vec<Vec<usize>> = Vec::new();
        for group in &self.groups {
            let at_home = group.clone().filter(|&slot| self.home[self.slots[slot]] == Some(slot));
            let own: Vec<usize> = at_home.map(|slot| self.slots[slot]).collect();
            match batches.last_mut() {
                Some(last) if !(takes_counters(last) && takes_counters(&own)) => last.extend(own),
                _ => batches.push(own),
            }
        }
        batches.iter_mut().for_each(|batch| batch.sort_unstable());
        batches.iter().map(|batch| batch.iter().map(|&event| self.events[event].clone()).collect()).collect()
    }

    /// Each event's count, from the count in each slot.
    pub(crate) fn counts(&self, count: impl Fn(usize) -> Count) -> Vec<Count> {
        self.home.iter().map(|slot| slot.map(&count).unwrap_or_default()).collect()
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

    /// The modifiers that an event is opened with.
    pub(crate) fn modifiers(&self, event: usize) -> Modifiers {
        self.access[event].restrict(self.events[event].modifiers)
    }

    /// Whether some hardware event exists on one kind of core only.
    pub(crate) fn is_hybrid(&self) -> bool {
        let mut hardware = self.counted().filter(|&event| self.needs_counter(event));
        hardware.any(|event| self.events[event].definition.encodings.iter().any(|own| own.cpus.is_some()))
    }

    fn counted(&self) -> impl Iterator<Item = usize> {
        (0..self.events.len()).filter(|&event| self.access[event].counts())
    }

    fn needs_counter(&self, event: usize) -> bool {
        self.events[event].definition.source.needs_counter()
    }

    fn slot_in(&self, group: usize, event: usize) -> Option<usize> {
        self.groups[group].clone().find(|&slot| self.slots[slot] == event)
    }

    /// The events of a ratio must see the same modes and the same cores, or it means nothing.
    fn derive(&self, recipe: &'static Recipe, prober: &Prober) -> Option<Derived> {
        let named = |name| self.counted().filter(move |&event| self.events[event].definition.name == name);
        let view = |event: usize| {
            let cpus: Vec<_> = self.events[event].definition.encodings.iter().map(|own| &own.cpus).collect();
            (self.modifiers(event).filters(), cpus)
        };
        let agrees = |first: usize, event: usize| match self.events[event].definition.is_clock() {
            true => view(first).0 == Modifiers::default(),
            false => view(first) == view(event),
        };
        self.counted().any(|event| recipe.uses(&self.events[event].definition.name)).then_some(())?;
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

    fn pack(&mut self, prober: &Prober) {
        let alone = |event: usize| {
            self.events[event].modifiers.has_any("De")
                || self.events[event].definition.source == Source::Device
        };
        let (loners, sociable): (Vec<usize>, Vec<usize>) = self.counted().partition(|&event| alone(event));
        let (hardware, software): (Vec<usize>, Vec<usize>) =
            sociable.iter().partition(|&&event| self.needs_counter(event));
        let in_braces = |a: &usize, b: &usize| {
            self.events[*a].braces.is_some() && self.events[*a].braces == self.events[*b].braces
        };
        let of_metric = |metric: &Derived| {
            metric
                .inputs
                .iter()
                .map(|(_, event)| *event)
                .filter(|event| hardware.contains(event))
                .collect::<Vec<_>>()
        };
        let braced = hardware.chunk_by(in_braces).filter(|set| set.len() > 1).map(<[usize]>::to_vec);
        let ratios: Vec<Vec<usize>> = self.metrics.iter().map(of_metric).collect();
        let sets: Vec<Vec<usize>> = braced.chain(ratios.clone()).collect();
        let fits = |events: &[usize]| {
            let events = events.iter().map(|&event| (&self.events[event].definition, self.modifiers(event)));
            prober.fits(&events.collect::<Vec<_>>())
        };
        let mut groups: Vec<Vec<usize>> = software.chunks(LARGEST_GROUP).map(<[usize]>::to_vec).collect();
        groups.resize(groups.len().max(1), Vec::new());
        groups.extend(packing::pack(&sets, &hardware, fits));
        groups.extend(loners.into_iter().map(|event| vec![event]));

        for (metric, events) in self.metrics.iter_mut().zip(ratios) {
            metric.group = groups.iter().position(|group| events.iter().all(|event| group.contains(event)));
        }
        self.home = vec![None; self.events.len()];
        for group in groups {
            self.groups.push(self.slots.len()..self.slots.len() + group.len());
            for event in group {
                self.home[event].get_or_insert(self.slots.len());
                self.slots.push(event);
            }
        }
    }
}
