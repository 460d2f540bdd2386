//! A large table as named columns of numbers. A reader skips the columns that it does not know.

use crate::{Costs, Id, leb128};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::BTreeMap;

/// The columns of one table, each a run of LEB128 numbers.
#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Columns<'a>(#[serde(borrow)] BTreeMap<Cow<'a, str>, Column<'a>>);

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Column<'a>(#[serde(borrow, with = "serde_bytes")] Cow<'a, [u8]>);

impl Columns<'_> {
    /// Whether the table has no rows, and so needs no section.
    pub fn is_empty(&self) -> bool {
        self.0.values().all(|column| column.0.is_empty())
    }

    /// Adds a column of `numbers` as they are.
    pub fn put(&mut self, name: &str, numbers: impl Iterator<Item = u64>) {
        let mut bytes = Vec::new();
        numbers.for_each(|number| leb128::put(&mut bytes, number));
        self.0.insert(name.to_owned().into(), Column(bytes.into()));
    }

    /// Adds a column of `numbers` as they are, unless all are 0.
    pub fn put_unless_zero(&mut self, name: &str, numbers: impl Iterator<Item = u64> + Clone) {
        if numbers.clone().any(|number| number > 0) {
            self.put(name, numbers);
        }
    }

    /// Adds a column of `numbers` that differ little from one row to the next, as those differences.
    pub fn put_steps(&mut self, name: &str, numbers: impl Iterator<Item = u64>) {
        let mut previous = 0;
        self.put(
            name,
            numbers
                .map(|number| leb128::zigzag(number.wrapping_sub(std::mem::replace(&mut previous, number)))),
        );
    }

    /// Adds the default cost of each row as the column `name`. The other costs go into a second column
    /// as triples of the rows since the last triple, the cost and the value.
    pub fn put_costs<'c>(&mut self, name: &str, rows: impl Iterator<Item = &'c Costs>) {
        let (mut others, mut previous) = (Vec::new(), 0);
        let defaults = rows.zip(0..).map(|(costs, row): (_, u64)| {
            for (cost, amount) in costs.others() {
                others.extend([row - std::mem::replace(&mut previous, row), cost.index() as u64, amount]);
            }
            costs.default_cost()
        });
        self.put_steps(name, defaults);
        self.put(&format!("other {name}"), others.into_iter());
    }

    /// Reads the column `name`. One that is missing has no numbers.
    pub fn reader(&self, name: &str) -> Reader<'_> {
        Reader { bytes: self.0.get(name).map_or(&[], |column| &column.0), previous: 0 }
    }

    /// Reads what [`Self::put_costs`] wrote.
    pub fn costs(&self, name: &str) -> CostReader<'_> {
        let mut others = self.reader(&format!("other {name}"));
        CostReader { defaults: self.reader(name), rows_to_other: others.number().unwrap_or(u64::MAX), others }
    }
}

/// The rest of one column. Each method gives `None` at its end.
pub(super) struct Reader<'a> {
    bytes: &'a [u8],
    previous: u64,
}

impl Reader<'_> {
    /// How many numbers are left.
    pub fn len(&self) -> usize {
        leb128::count(self.bytes)
    }

    /// The next number of a column that [`Columns::put`] wrote.
    #[inline(always)]
    pub fn number(&mut self) -> Option<u64> {
        leb128::take(&mut self.bytes)
    }

    /// The next number of a column that [`Columns::put_steps`] wrote.
    #[inline(always)]
    pub fn step(&mut self) -> Option<u64> {
        self.previous = self.previous.wrapping_add(leb128::unzigzag(self.number()?));
        Some(self.previous)
    }
}

pub(super) struct CostReader<'a> {
    defaults: Reader<'a>,
    others: Reader<'a>,
    /// How many rows come before the next that has another cost. If none has, more than there are.
    rows_to_other: u64,
}

impl CostReader<'_> {
    /// The costs of the next row.
    #[inline(always)]
    pub fn row(&mut self) -> Option<Costs> {
        let costs = Costs::from(self.defaults.step()?);
        match self.rows_to_other.checked_sub(1) {
            Some(rows) => self.rows_to_other = rows,
            None => return self.with_others(costs),
        }
        Some(costs)
    }

    fn with_others(&mut self, mut costs: Costs) -> Option<Costs> {
        while self.rows_to_other == 0 {
            let (cost, amount) = (id(self.others.number()?), self.others.number()?);
            // In any other order, a damaged row of many costs would take quadratic time.
            let is_in_order = costs.others().next_back().is_none_or(|(last, _)| last < cost);
            is_in_order.then(|| costs.add(cost, amount))?;
            self.rows_to_other = self.others.number().unwrap_or(u64::MAX);
        }
        self.rows_to_other -= 1;
        Some(costs)
    }
}

/// The id that `number` stands for. One that is too large names no row.
pub(super) fn id<T>(number: u64) -> Id<T> {
    Id::new(number.min(u32::MAX.into()) as usize)
}

/// The number of an id that may be missing: 0 for none, and else counting from 1.
pub(super) fn optional_number<T>(id: Option<Id<T>>) -> u64 {
    id.map_or(0, |id| id.index() as u64 + 1)
}

/// The id that [`optional_number`] gave `number` for.
pub(super) fn optional_id<T>(number: u64) -> Option<Id<T>> {
    number.checked_sub(1).map(id)
}
