//! Finds the functions that are worth translating again, while the target runs.

use super::CodeCache;
use super::census::Census;
use super::fields::Fields;
use super::fragments::Mode;

use super::region::{Meter, Origin, Region};
use crate::code::RoutineId;
use crate::program::Program;
use rustc_hash::FxHashMap;

/// A function is promoted once it has made this many updates that can be avoided, and again whenever those have
/// grown by this factor.
const WORTH_PROMOTING: u64 = 50_000;
const GROWTH: u64 = 4;

#[derive(Default)]
pub struct Tuning {
    /// The slot that was looked at last, and its nodes.
    slot: usize,
    nodes: Census,
    /// The regions of each function that waits to be promoted, the busiest last.
    due: Vec<Vec<u32>>,
    /// What a function's counters must add up to for its next promotion.
    thresholds: FxHashMap<(RoutineId, u64), u64>,
}

impl CodeCache {
    /// Looks at the next thread that has run since the last look, and tells whether any function is due.
    pub fn look_for_busy_code(&mut self) -> bool {
        let count = self.slots.len();
        let mut in_turn = (1..=count).map(|step| (self.tuning.slot + step) % count);
        in_turn
            .find(|&index| self.slots[index].has_run())
            .is_some_and(|index| self.look_at(index, WORTH_PROMOTING))
    }

    /// Promotes all that the thread in slot `index` has run. That is slow, and meant for tests.
    pub(super) fn promote_at_once(&mut self, index: usize, program: &mut Program) {
        self.look_at(index, 1);
        while self.promote_busy_code(program) {}
    }

    fn look_at(&mut self, index: usize, least_updates: u64) -> bool {
        if self.cache.mode != Mode::Tree {
            return false;
        }
        let slot = &self.slots[index];
        let nodes = Census::take(slot, self.cache.books.sites.len());
        let mut functions: FxHashMap<_, (u64, Vec<u32>)> = FxHashMap::default();
        for (region, id) in self.cache.regions.iter().zip(0..) {
            if region.counted && !region.checked && !region.is_retired && region.pointer.is_none() {
                let (updates, regions) = functions.entry((region.routine, region.bias)).or_default();
                *updates = updates.saturating_add(avoidable_updates(region, slot, &nodes));
                regions.push(id);
            }
        }
        let mut due = Vec::new();
        for (function, (updates, regions)) in
            functions.into_iter().filter(|(_, (updates, _))| *updates >= least_updates)
        {
            let threshold = self.tuning.thresholds.entry(function).or_default();
            if updates >= *threshold {
                *threshold = updates.saturating_mul(GROWTH);
                due.push((updates, regions));
            }
        }
        due.sort_unstable();
        (self.tuning.slot, self.tuning.nodes) = (index, nodes);
        self.tuning.due = due.into_iter().map(|(_, regions)| regions).collect();
        !self.tuning.due.is_empty()
    }

    /// Promotes one function that is due, and tells whether there are more.
    pub fn promote_busy_code(&mut self, program: &mut Program) -> bool {
        let Some(regions) = self.tuning.due.pop() else { return false };
        let (slot, nodes) = (&self.slots[self.tuning.slot], &self.tuning.nodes);
        // Counts that are derived from others are only as good as those are simultaneous, so all are read now.
        let read = |meter| match meter {
            Meter::Site(site) => slot.meter(meter).wrapping_add(nodes.calls_now(slot, site)),
            Meter::Counter(_) => slot.meter(meter),
        };
        self.cache.promote(&mut program.code, &regions, read);
        !self.tuning.due.is_empty()
    }
}

/// How often a region has counted or opened a frame, unless it was made to do no more of that than it must.
fn avoidable_updates(region: &Region, fields: &Fields, nodes: &Census) -> u64 {
    let chords = region.chords.iter().map(|chord| chord.meter).filter(|_| region.origin != Origin::Counts);
    let inflows = region.inflows.iter().map(|inflow| inflow.0).filter(|_| region.origin == Origin::Guess);
    let read = |meter| match meter {
        Meter::Site(site) => nodes.calls_then(site),
        Meter::Counter(_) => fields.meter(meter),
    };
    chords.chain(inflows).map(read).fold(0, u64::saturating_add)
}
