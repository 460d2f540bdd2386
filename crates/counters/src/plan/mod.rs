//! Which events are counted, and which of them share the hardware at the same time.

mod caveats;
mod derived;
mod groups;
mod leaders;
mod packing;

use crate::event::Modifiers;
use crate::metrics::{RECIPES, Recipe};
use crate::{Access, Choice, Error, EventSpec, Prober};
use derived::Derived;
use std::ops::Range;
use whycpu_profile::{Count, CountedEvent, Counters};

/// A group is read in one call, into a buffer that the kernel limits.
pub(crate) const LARGEST_GROUP: usize = 256;

/// Events, packed into groups.
///
/// An event that several ratios need may be in several groups. Each such place is a *slot*.
#[derive(Debug, Default)]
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
        let events = prober.catalog.with_leaders(events);
        let leader = |event: &EventSpec| {
            events.iter().find(|first| first.braces.is_some() && first.braces == event.braces)
        };
        let access: Vec<Access> = events.iter().map(|event| prober.access(event, leader(event))).collect();
        caveats::refuse_if_forbidden(&access, prober.reach)?;
        let mut plan = Self { events, access, pmu: prober.catalog.has_pmu(), ..Self::default() };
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
}
