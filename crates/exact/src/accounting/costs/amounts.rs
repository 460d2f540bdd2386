//! A value for each cost.

use super::kinds::{CostKind, id_of_event};
use std::ops::{AddAssign, Index, Sub};
use whycpu_profile::{Cost, Costs, Id};
use whycpu_simulator::{Event, EventCounts};

/// A value for each cost. It suits running sums better than a profile's [`Costs`], which must search and may allocate.
#[derive(Clone, Debug, Default)]
pub struct Amounts {
    counted: [u64; CostKind::ALL.len()],
    /// These lie apart, so that they take no room or time in a run without simulation.
    simulated: Option<Box<EventCounts>>,
}

impl Amounts {
    /// Adds to one cost. A wrapped `amount` takes away.
    #[inline]
    pub fn add(&mut self, kind: CostKind, amount: u64) {
        add(&mut self.counted[kind as usize], amount);
    }

    #[inline]
    pub fn add_simulated(&mut self, events: &EventCounts) {
        **self.simulated.get_or_insert_default() += events;
    }

    #[inline]
    pub fn instructions(&self) -> u64 {
        self[CostKind::Instructions]
    }

    #[inline]
    pub fn is_zero(&self) -> bool {
        self.counted == [0; CostKind::ALL.len()] && self.simulated.as_deref().is_none_or(EventCounts::is_zero)
    }
}

/// The counts of `events` that are not 0, by their ids in the profile.
pub fn simulated_costs(events: &EventCounts) -> impl Iterator<Item = (Id<Cost>, u64)> + Clone {
    Event::ALL
        .into_iter()
        .filter(|&event| events[event] != 0)
        .map(|event| (id_of_event(event), events[event]))
}

impl Index<CostKind> for Amounts {
    type Output = u64;

    #[inline]
    fn index(&self, kind: CostKind) -> &u64 {
        &self.counted[kind as usize]
    }
}

impl AddAssign<&Self> for Amounts {
    #[inline]
    fn add_assign(&mut self, more: &Self) {
        CostKind::ALL.into_iter().for_each(|kind| self.add(kind, more[kind]));
        more.simulated.iter().for_each(|events| self.add_simulated(events));
    }
}

impl Sub for &Amounts {
    type Output = Amounts;

    fn sub(self, less: Self) -> Amounts {
        let mut simulated = self.simulated.clone();
        less.simulated.iter().for_each(|events| **simulated.get_or_insert_default() -= events);
        Amounts { counted: CostKind::ALL.map(|kind| self[kind].wrapping_sub(less[kind])), simulated }
    }
}

impl From<Amounts> for Costs {
    fn from(amounts: Amounts) -> Self {
        let counted = CostKind::ALL.into_iter().map(|kind| (kind.id(), amounts[kind]));
        counted.chain(amounts.simulated.iter().flat_map(|events| simulated_costs(events))).collect()
    }
}

/// Counts come from memory that the target can write to, so they may overflow.
#[inline]
pub fn add(total: &mut u64, count: u64) {
    *total = total.wrapping_add(count);
}
