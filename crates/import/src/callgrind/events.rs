//! The events of a callgrind file, as costs.

use crate::costs;
use crate::limits::MAX_COSTS;
use anyhow::{Result, bail, ensure};
use whycpu_profile::{Cost, CostTable, Costs, Id, Unit};

/// The costs of whycpu that are one event of callgrind under another name, or the sum of several.
const OWN_NAMES: [(&str, &[&str]); 11] = [
    ("instructions", &["Ir"]),
    ("reads", &["Dr"]),
    ("writes", &["Dw"]),
    ("i1_misses", &["I1mr"]),
    ("d1_misses", &["D1mr", "D1mw"]),
    ("ll_misses", &["ILmr", "DLmr", "DLmw"]),
    ("branches", &["Bc", "Bi"]),
    ("mispredictions", &["Bcm", "Bim"]),
    ("syscalls", &["sysCount"]),
    ("samples", &["Samples"]),
    ("wall_ns", &["ns"]),
];

/// The events of a file. Their costs come first in the table, in the same order, and then the sums.
pub struct Events {
    pub table: CostTable,
    names: Vec<String>,
    /// For each sum, the events that it adds up.
    sums: Vec<Vec<usize>>,
}

impl Events {
    /// From what follows `events:`.
    pub fn parse(list: &str) -> Result<Self> {
        let names: Vec<String> =
            list.split_ascii_whitespace().take(MAX_COSTS + 1).map(String::from).collect();
        let own_name = |event: &str| OWN_NAMES.iter().find(|(_, events)| *events == [event]).map(|it| it.0);
        let mut costs: Vec<Cost> = names.iter().map(|event| cost(own_name(event).unwrap_or(event))).collect();
        let mut sums = Vec::new();
        for (name, events) in OWN_NAMES {
            let columns: Option<Vec<_>> =
                events.iter().map(|it| names.iter().position(|name| name == it)).collect();
            if let Some(columns) = columns.filter(|_| costs.iter().all(|cost| cost.name != name)) {
                costs.push(cost(name));
                sums.push(columns);
            }
        }
        Ok(Self { table: costs::table(costs)?, names, sums })
    }

    /// Whether `other` has the same events in the same order.
    pub fn is_like(&self, other: &Self) -> bool {
        self.names == other.names
    }

    /// The costs that `words` give. Those that are left out at the end are 0.
    pub fn costs<'a>(&self, words: impl Iterator<Item = &'a str>) -> Result<Costs> {
        let mut costs = Costs::default();
        for (column, word) in words.enumerate() {
            ensure!(column < self.names.len(), "it has more costs than the file has events");
            ensure!(
                !word.starts_with('-'),
                "a cost is negative, as in a difference; give `whycpu diff` the two profiles"
            );
            costs.add(Id::new(column), if word == "." { 0 } else { number(word)? });
        }
        for (row, columns) in (self.names.len()..).zip(&self.sums) {
            let sum = columns.iter().fold(0, |sum, &column| costs[Id::new(column)].saturating_add(sum));
            costs.add(Id::new(row), sum);
        }
        Ok(costs)
    }
}

fn cost(name: &str) -> Cost {
    let unit = match name {
        _ if name.ends_with("_ns") => Unit::Nanoseconds,
        _ if name.ends_with("_bytes") => Unit::Bytes,
        _ => Unit::Count,
    };
    costs::cost(name, unit)
}

/// A decimal number, or a hexadecimal one after `0x`.
#[inline]
pub fn number(word: &str) -> Result<u64> {
    match word.strip_prefix("0x").map_or_else(|| word.parse(), |digits| u64::from_str_radix(digits, 16)) {
        Ok(number) => Ok(number),
        Err(_) => bail!("it has something else where a whole number belongs"),
    }
}
