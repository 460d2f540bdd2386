//! Counts over whole traces.

use super::Point;

/// What all the traces ran.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// Near call instructions.
    pub calls: u64,
    /// Near return instructions.
    pub returns: u64,
    /// How often each instruction ran, by routine and then address.
    pub executions: Vec<(Point, u64)>,
}

impl Totals {
    pub(super) fn merge_executions(&mut self) {
        self.executions.sort_by_key(|(at, _)| (at.routine, at.address));
        self.executions.dedup_by(|(at, count), (kept_at, kept)| {
            *kept += if at == kept_at { *count } else { 0 };
            at == kept_at
        });
    }
}
