//! The named regions that one thread is in, and what it has run in each.

use crate::accounting::costs::Amounts;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use whycpu_profile::{Id, Thread};

const MAX_OPEN: usize = 1 << 12;
const MAX_NAMES: usize = 1 << 16;

/// What a thread has run so far.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub counted: Amounts,
    /// The instructions that ran while it was not counting.
    pub uncounted: u64,
    /// The instructions, counted or not, that lay in no region; see [`Regions::with_unmarked`].
    pub unmarked: u64,
}

impl Progress {
    fn all(&self) -> u64 {
        self.counted.instructions().wrapping_add(self.uncounted)
    }
}

#[derive(Debug, Default)]
pub struct RegionTotals {
    pub entries: u64,
    pub costs: Amounts,
    /// How many of the entries were a thread's first, and their part of the costs.
    pub first_entries: u64,
    pub first_costs: Amounts,
}

impl RegionTotals {
    pub fn add(&mut self, more: Self) {
        self.entries += more.entries;
        self.costs += &more.costs;
        self.first_entries += more.first_entries;
        self.first_costs += &more.first_costs;
    }
}

/// Adds up how far a count advances while it is held at least once. So recursion adds once.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Stopwatch {
    holds: u32,
    since: u64,
    total: u64,
}

impl Stopwatch {
    /// Takes a hold, or gives one up, with the count at `now`.
    pub fn hold(&mut self, holds: bool, now: u64) {
        (self.total, self.since) = (self.read(now), now);
        self.holds = if holds { self.holds.saturating_add(1) } else { self.holds.saturating_sub(1) };
    }

    pub fn read(self, now: u64) -> u64 {
        self.total.wrapping_add(if self.holds > 0 { now.wrapping_sub(self.since) } else { 0 })
    }

    /// One with the same holds, for a count that starts at 0.
    pub fn restarted(self) -> Self {
        Self { holds: self.holds, ..Self::default() }
    }

    pub fn is_held(self) -> bool {
        self.holds > 0
    }
}

/// A region that was open when the thread was started.
#[derive(Clone)]
struct InheritedRegion {
    name: Arc<str>,
    /// The thread that began it, and how many times that one is in it now.
    starter: Id<Thread>,
    depth: usize,
    /// False while the starter has gone on to another region, which a pool's thread then works for.
    is_active: bool,
}

#[derive(Default)]
pub struct Regions {
    /// Those that the thread itself is to end, innermost last.
    open: Vec<Arc<str>>,
    /// How many more were begun past the limit.
    excess: u64,
    inherited: Vec<InheritedRegion>,
    /// With each, how many times the thread is in it. While it is, its costs are short by the thread's progress.
    by_name: FxHashMap<Arc<str>, (RegionTotals, u32)>,
    /// Measures the instructions, counted or not, that run in any region.
    marked: Stopwatch,
}

impl Regions {
    /// The regions of a thread that `starter` starts. After a fork, that is a copy which may end them itself.
    pub fn for_child(&self, starter: Id<Thread>, is_forked: bool) -> Self {
        let mut child = Self { inherited: self.inherited.clone(), ..Self::default() };
        if is_forked {
            (child.open, child.excess) = (self.open.clone(), self.excess);
        } else {
            let mut depths = FxHashMap::<_, usize>::default();
            self.open.iter().for_each(|name| *depths.entry(name.clone()).or_default() += 1);
            let own = depths.into_iter().map(|(name, depth)| InheritedRegion {
                name,
                starter,
                depth,
                is_active: true,
            });
            child.inherited.extend(own.take(MAX_OPEN - self.inherited.len()));
        }
        let active = child.inherited.iter().filter(|region| region.is_active).map(|region| &region.name);
        for name in active.chain(&child.open).cloned().collect::<Vec<_>>() {
            child.hold(name, true, &Progress::default());
        }
        child
    }

    pub fn is_in_any(&self) -> bool {
        self.has_begun_any() || !self.inherited.is_empty()
    }

    pub fn has_begun_any(&self) -> bool {
        !self.open.is_empty()
    }

    /// `progress`, with its instructions outside every region filled in.
    pub fn with_unmarked(&self, progress: &Progress) -> Progress {
        Progress {
            unmarked: progress.all().wrapping_sub(self.marked.read(progress.all())),
            ..progress.clone()
        }
    }

    /// Gives the name that the region is kept under, unless it is nested too deeply.
    pub fn begin(&mut self, name: Arc<str>, now: &Progress) -> Option<Arc<str>> {
        if self.open.len() == MAX_OPEN {
            self.excess += 1;
            return None;
        }
        let name = self.add(name, RegionTotals { entries: 1, ..RegionTotals::default() });
        self.hold(name.clone(), true, now);
        self.open.push(name.clone());
        Some(name)
    }

    /// Ends the innermost region, and gives what [`Self::begin`] gave for it.
    pub fn end(&mut self, now: &Progress) -> Option<Arc<str>> {
        if self.excess > 0 {
            self.excess -= 1;
            return None;
        }
        let name = self.open.pop()?;
        self.hold(name.clone(), false, now);
        let (totals, depth) = self.by_name.get_mut(&name)?;
        if totals.first_entries == 0 && *depth == 0 {
            totals.first_entries = totals.entries;
            totals.first_costs = totals.costs.clone();
        }
        Some(name)
    }

    /// Adds what a dump has reported to its region. Only the thread that asked for it counts an entry.
    pub fn add_dump(&mut self, name: Arc<str>, entries: u64, costs: Amounts) {
        let mut totals = RegionTotals { entries, costs, ..RegionTotals::default() };
        if !self.by_name.contains_key(&name) {
            (totals.first_entries, totals.first_costs) = (entries, totals.costs.clone());
        }
        self.add(name, totals);
    }

    /// Adds to a region, and gives the name that it is kept under.
    fn add(&mut self, name: Arc<str>, more: RegionTotals) -> Arc<str> {
        let has_room = self.by_name.len() < MAX_NAMES || self.by_name.contains_key(&name);
        let name = if has_room { name } else { "[other regions]".into() };
        self.by_name.entry(name.clone()).or_default().0.add(more);
        name
    }

    /// Another `thread` has entered the region `name`, or has left it.
    pub fn follow_starter(&mut self, thread: Id<Thread>, name: &str, enters: bool, now: &Progress) {
        let mut inherited = std::mem::take(&mut self.inherited);
        for region in inherited.iter_mut().filter(|region| region.starter == thread) {
            if *region.name == *name {
                region.depth = if enters { region.depth + 1 } else { region.depth.saturating_sub(1) };
            }
            if enters && region.is_active != (region.depth > 0) {
                region.is_active = !region.is_active;
                self.hold(region.name.clone(), region.is_active, now);
            }
        }
        self.inherited = inherited;
    }

    fn hold(&mut self, name: Arc<str>, holds: bool, now: &Progress) {
        let (totals, depth) = self.by_name.entry(name).or_default();
        match (holds, *depth) {
            (true, 0) => totals.costs = &totals.costs - &now.counted,
            (false, 1) => totals.costs += &now.counted,
            _ => {}
        }
        *depth = if holds { depth.saturating_add(1) } else { depth.saturating_sub(1) };
        self.marked.hold(holds, now.all());
    }

    pub fn finish(self, now: &Progress) -> Vec<(Arc<str>, RegionTotals)> {
        let close = |(name, (mut totals, depth)): (_, (RegionTotals, u32))| {
            if depth > 0 {
                totals.costs += &now.counted;
            }
            (name, totals)
        };
        self.by_name.into_iter().map(close).collect()
    }
}
