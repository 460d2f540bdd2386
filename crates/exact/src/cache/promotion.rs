//! Finds the functions that are worth translating again from their counts, while the target runs.

use super::code_cache::CodeCache;
use super::thread::{CallCounts, ThreadArea};
use crate::program::Program;
use rustc_hash::FxHashMap;
use whycpu_address::LoadBias;
use whycpu_translator::{CountSource, Fragment, FragmentId, FunctionKey, Measure, Tier};

/// A function is promoted once it has made this many updates of counters and frames that can be avoided.
const WORTH_PROMOTING: u64 = 50_000;
/// It is promoted again whenever those have grown by this factor.
const GROWTH: u64 = 4;

/// What the last scan for busy code has found.
#[derive(Default)]
pub struct Promotions {
    /// The index of the thread that was scanned.
    thread: usize,
    /// The calls in its tree.
    calls: CallCounts,
    /// The fragments of each function that waits to be promoted, the busiest last.
    due: Vec<Vec<FragmentId>>,
    /// How many avoidable updates each function needs for its next promotion.
    thresholds: FxHashMap<(FunctionKey, LoadBias), u64>,
}

impl CodeCache {
    /// Scans the next thread that has run since it was last asked, and tells whether any function is due.
    pub(super) fn scan_for_busy_code(&mut self) -> bool {
        let count = self.threads.len();
        let mut in_turn = (1..=count).map(|step| (self.promotions.thread + step) % count);
        in_turn
            .find(|&index| self.threads[index].has_run())
            .is_some_and(|index| self.scan(index, WORTH_PROMOTING))
    }

    /// Promotes all that the thread at `index` has run. That is slow, and meant for tests.
    pub(super) fn promote_at_once(&mut self, index: usize, program: &mut Program) {
        self.scan(index, 1);
        while self.promote_next(program) {}
    }

    fn scan(&mut self, index: usize, least_updates: u64) -> bool {
        if self.fragments.measure() != Measure::Contexts {
            return false;
        }
        let (area, tables) = (&self.threads[index].area, self.fragments.tables());
        let calls = CallCounts::read(area, tables.sites.len());
        let mut functions: FxHashMap<_, (u64, Vec<FragmentId>)> = FxHashMap::default();
        for (fragment, id) in tables.fragments.iter().zip(0..).filter(|(fragment, _)| may_promote(fragment)) {
            let (updates, fragments) = functions.entry((fragment.function, fragment.bias)).or_default();
            *updates = updates.saturating_add(avoidable_updates(fragment, area, &calls));
            fragments.push(id);
        }
        let mut due = Vec::new();
        for (function, (updates, fragments)) in
            functions.into_iter().filter(|(_, (updates, _))| *updates >= least_updates)
        {
            let threshold = self.promotions.thresholds.entry(function).or_default();
            if updates >= *threshold {
                *threshold = updates.saturating_mul(GROWTH);
                due.push((updates, fragments));
            }
        }
        due.sort_unstable();
        (self.promotions.thread, self.promotions.calls) = (index, calls);
        self.promotions.due = due.into_iter().map(|(_, fragments)| fragments).collect();
        !self.promotions.due.is_empty()
    }

    /// Promotes one function that is due, and tells whether there are more.
    pub(super) fn promote_next(&mut self, program: &mut Program) -> bool {
        let Some(fragments) = self.promotions.due.pop() else { return false };
        let (area, calls) = (&self.threads[self.promotions.thread].area, &self.promotions.calls);
        // Counts that are derived from others are only as good as those are simultaneous, so all are read now.
        let read = |source| match source {
            CountSource::Site(site) => area.count(source).wrapping_add(calls.now(area, site)),
            CountSource::Counter(_) => area.count(source),
        };
        self.fragments.promote(&mut program.code, &fragments, read);
        !self.promotions.due.is_empty()
    }
}

fn may_promote(fragment: &Fragment) -> bool {
    fragment.is_counted
        && !fragment.is_self_checking
        && !fragment.is_invalidated
        && fragment.plt_pointer.is_none()
}

/// How often a fragment has done what a new translation might spare it. In a baseline fragment, that is every count
/// and every entry. In a leaf fragment, it is every time that a thread has left the path.
fn avoidable_updates(fragment: &Fragment, area: &ThreadArea, calls: &CallCounts) -> u64 {
    let edges = fragment.edge_counts().filter(|_| fragment.tier != Tier::Optimized);
    let entries = fragment.inflows.iter().map(|inflow| inflow.0).filter(|_| fragment.tier == Tier::Baseline);
    let read = |source| match source {
        CountSource::Site(site) => calls.when_read(site),
        CountSource::Counter(_) => area.count(source),
    };
    edges.chain(entries).map(read).fold(0, u64::saturating_add)
}
