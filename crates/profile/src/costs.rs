//! What a profile measures: its table of named costs, and the values that a row holds for them.

use crate::{Id, Table};
use serde::{Deserialize, Serialize};
use std::ops::{AddAssign, Deref, Index, SubAssign};
use thin_vec::ThinVec;

/// One thing that was measured, such as instructions or system calls. It holds all that a view needs to show it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cost {
    /// The name that `--cost` takes, and that the JSON summary gives it.
    pub name: String,
    /// What its values count.
    pub unit: Unit,
    /// What a sentence calls one of it.
    pub singular: String,
    /// What a sentence or a table's heading calls several.
    pub plural: String,
}

/// What the values of a [`Cost`] count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    /// Nanoseconds, which views show as durations.
    Nanoseconds,
    /// Bytes.
    Bytes,
    /// Events of any other sort.
    #[serde(other)]
    Count,
}

impl Cost {
    /// The cost that views show unless they are asked for another. It is the first in its table.
    pub const DEFAULT: Id<Self> = Id::new(0);

    /// A cost, with what sentences call one and several of it.
    pub fn new(name: &str, unit: Unit, singular: &str, plural: &str) -> Self {
        Self { name: name.into(), unit, singular: singular.into(), plural: plural.into() }
    }

    /// Instructions that completed in user mode.
    pub fn instructions() -> Self {
        Self::new("instructions", Unit::Count, "instruction", "instructions")
    }

    /// Samples taken on the CPU, each of which weighs 1.
    pub fn samples() -> Self {
        Self::new("samples", Unit::Count, "sample", "samples")
    }

    /// The time that threads spent blocked or asleep. Its samples each last as long as they weigh.
    pub fn waiting() -> Self {
        Self::new("waiting_ns", Unit::Nanoseconds, "waiting time", "waiting time")
    }

    /// Threads and goroutines, each at one instant.
    pub fn threads() -> Self {
        Self::new("threads", Unit::Count, "thread", "threads")
    }

    /// The time between the events of a trace.
    pub fn wall_time() -> Self {
        Self::new("wall_ns", Unit::Nanoseconds, "time", "time")
    }

    /// An event that another tool has sampled, under that tool's name for it.
    pub fn event(name: &str, unit: Unit) -> Self {
        Self::new(name, unit, name, name)
    }
}

/// The costs of a profile, and which of them views show. It is never empty.
#[derive(Clone, Debug, PartialEq)]
pub struct CostTable {
    rows: Table<Cost>,
    /// No capture holds this choice.
    shown: Id<Cost>,
}

/// A name that is not in a [`CostTable`].
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[error("there is no cost called {wanted}; --cost takes {known}")]
pub struct UnknownCost {
    wanted: String,
    known: String,
}

impl CostTable {
    /// A table with only its default cost.
    pub fn new(default: Cost) -> Self {
        Self { rows: vec![default].into(), shown: Cost::DEFAULT }
    }

    /// A table of `costs`, the default first, unless there are none.
    pub fn of(costs: impl IntoIterator<Item = Cost>) -> Option<Self> {
        let rows: Vec<Cost> = costs.into_iter().collect();
        (!rows.is_empty()).then(|| Self { rows: rows.into(), shown: Cost::DEFAULT })
    }

    /// Adds a further cost.
    pub fn add(&mut self, cost: Cost) -> Id<Cost> {
        self.rows.add(cost)
    }

    /// The ids of all costs, in order.
    pub fn ids(&self) -> impl Iterator<Item = Id<Cost>> + Clone + use<> {
        (0..self.rows.len()).map(Id::new)
    }

    /// The cost that a user means by `wanted`. Unless a name matches exactly, case, `-` against `_`, and perf's
    /// modifiers such as `:u` make no difference.
    ///
    /// # Errors
    /// No cost matches, or several do.
    pub fn find(&self, wanted: &str) -> Result<Id<Cost>, UnknownCost> {
        let wanted = wanted.trim();
        let plain = |name: &str| name.to_lowercase().replace('-', "_");
        let is_like = |name: &str| {
            let rest = plain(name).strip_prefix(&plain(wanted)).map(|rest| rest.chars().next());
            matches!(rest, Some(None | Some(':' | '/')))
        };
        let alike: Vec<_> = self.ids().filter(|&id| is_like(&self[id].name)).collect();
        let exact = alike.iter().find(|&&id| self[id].name == wanted);
        exact.or(alike.first().filter(|_| alike.len() == 1)).copied().ok_or_else(|| UnknownCost {
            wanted: wanted.to_owned(),
            known: self.iter().map(|cost| cost.name.as_str()).collect::<Vec<_>>().join(", "),
        })
    }

    /// The id of [`Cost::waiting`], if that was measured.
    pub fn waiting(&self) -> Option<Id<Cost>> {
        let waiting = Cost::waiting();
        self.ids().find(|&id| self[id].name == waiting.name)
    }

    /// The cost that views show.
    #[inline]
    pub fn shown(&self) -> Id<Cost> {
        self.shown
    }

    /// Makes views show `cost`, which is one of this table.
    pub fn show(&mut self, cost: Id<Cost>) {
        self.shown = cost;
    }
}

impl Default for CostTable {
    fn default() -> Self {
        Self::new(Cost::instructions())
    }
}

impl Deref for CostTable {
    type Target = Table<Cost>;

    fn deref(&self) -> &Table<Cost> {
        &self.rows
    }
}

/// A value for each cost of a profile, by the cost's id.
///
/// Most rows have only the first two costs, so the others take room only where they are not 0. Sums wrap: counts come
/// from memory that a target can write to, and [`crate::Profile::validate`] finds those that cannot be true.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<(Id<Cost>, u64)>", into = "Vec<(Id<Cost>, u64)>")]
pub struct Costs {
    first: [u64; 2],
    /// Sorted by id, with no 0.
    rest: ThinVec<(Id<Cost>, u64)>,
}

impl Costs {
    /// `amount` of one cost, and none of any other.
    pub fn only(cost: Id<Cost>, amount: u64) -> Self {
        [(cost, amount)].into_iter().collect()
    }

    /// The value of [`Cost::DEFAULT`].
    #[inline]
    pub fn default_cost(&self) -> u64 {
        self.first[0]
    }

    /// Adds `amount` to one cost. A wrapped amount takes away.
    #[inline]
    pub fn add(&mut self, cost: Id<Cost>, amount: u64) {
        if let Some(value) = self.first.get_mut(cost.index()) {
            *value = value.wrapping_add(amount);
        } else if amount != 0 {
            self.add_to_rest(cost, amount);
        }
    }

    /// Adds several `amounts`. A row that had none of them gets its room at once.
    pub fn add_all(&mut self, amounts: impl Iterator<Item = (Id<Cost>, u64)> + Clone) {
        if self.rest.is_empty() {
            self.rest.reserve_exact(amounts.clone().count());
        }
        amounts.for_each(|(cost, amount)| self.add(cost, amount));
    }

    fn add_to_rest(&mut self, cost: Id<Cost>, amount: u64) {
        match self.rest.binary_search_by_key(&cost, |&(id, _)| id) {
            Ok(at) => match self.rest[at].1.wrapping_add(amount) {
                0 => _ = self.rest.remove(at),
                sum => self.rest[at].1 = sum,
            },
            Err(at) => {
                self.rest.reserve_exact(1);
                self.rest.insert(at, (cost, amount));
            }
        }
    }

    /// Whether every value is 0.
    #[inline]
    pub fn is_zero(&self) -> bool {
        self.first == [0; 2] && self.rest.is_empty()
    }

    /// The values that are not 0, in the order of their costs.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (Id<Cost>, u64)> {
        (self.first[0] != 0).then_some((Cost::DEFAULT, self.first[0])).into_iter().chain(self.others())
    }

    /// The values that are not 0, but for the default cost's.
    #[inline]
    pub(crate) fn others(&self) -> impl DoubleEndedIterator<Item = (Id<Cost>, u64)> {
        (self.first[1] != 0)
            .then_some((Id::new(1), self.first[1]))
            .into_iter()
            .chain(self.rest.iter().copied())
    }
}

/// That much of the default cost.
impl From<u64> for Costs {
    #[inline]
    fn from(default: u64) -> Self {
        Self { first: [default, 0], rest: ThinVec::new() }
    }
}

impl FromIterator<(Id<Cost>, u64)> for Costs {
    fn from_iter<I: IntoIterator<Item = (Id<Cost>, u64)>>(values: I) -> Self {
        let mut costs = Self::default();
        values.into_iter().for_each(|(cost, amount)| costs.add(cost, amount));
        costs
    }
}

impl From<Vec<(Id<Cost>, u64)>> for Costs {
    fn from(values: Vec<(Id<Cost>, u64)>) -> Self {
        values.into_iter().collect()
    }
}

impl From<Costs> for Vec<(Id<Cost>, u64)> {
    fn from(costs: Costs) -> Self {
        costs.iter().collect()
    }
}

impl Index<Id<Cost>> for Costs {
    type Output = u64;

    #[inline]
    fn index(&self, cost: Id<Cost>) -> &u64 {
        let in_rest = || self.rest.iter().find(|(id, _)| *id == cost).map_or(&0, |(_, amount)| amount);
        self.first.get(cost.index()).unwrap_or_else(in_rest)
    }
}

impl AddAssign<&Costs> for Costs {
    #[inline]
    fn add_assign(&mut self, more: &Self) {
        self.first = [0, 1].map(|cost| self.first[cost].wrapping_add(more.first[cost]));
        more.rest.iter().for_each(|&(cost, amount)| self.add_to_rest(cost, amount));
    }
}

impl SubAssign<&Costs> for Costs {
    #[inline]
    fn sub_assign(&mut self, less: &Self) {
        self.first = [0, 1].map(|cost| self.first[cost].wrapping_sub(less.first[cost]));
        less.rest.iter().for_each(|&(cost, amount)| self.add_to_rest(cost, amount.wrapping_neg()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_that_cancel_leave_no_trace() {
        let mut costs: Costs = [(Id::new(3), 5), (Cost::DEFAULT, 1), (Id::new(1), 2)].into_iter().collect();
        assert_eq!([0, 1, 2, 3].map(|cost| costs[Id::new(cost)]), [1, 2, 0, 5]);
        costs -= &Costs::only(Id::new(3), 5);
        costs.add(Id::new(1), 2u64.wrapping_neg());
        assert_eq!(costs, Costs::from(1));
    }

    #[test]
    fn a_cost_is_found_as_people_type_it_unless_that_is_ambiguous() {
        let names = ["cycles:u", "page-faults", "sched:sched_switch", "sched:sched_wakeup", "cycles"];
        let table = CostTable::of(names.map(|name| Cost::event(name, Unit::Count))).unwrap();
        let found = ["cycles", " Page_Faults", "cycles:u", "sched", "page", ""]
            .map(|typed| table.find(typed).ok().map(Id::index));
        assert_eq!(found, [Some(4), Some(1), Some(0), None, None, None]);
    }
}
