//! What one thread has run while other threads of its process were in a region, or were being counted.

use super::regions::{Progress, Stopwatch};
use crate::accounting::costs::add;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

/// A part of the run that a thread can be in while others are not.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    /// It has switched itself on, or runs a selected function.
    Counting,
    Region(Arc<str>),
}

impl Scope {
    /// The instructions of a thread that could be work for this scope, and are not counted in it.
    pub fn left_out(&self, progress: &Progress) -> u64 {
        match self {
            Self::Counting => progress.uncounted,
            Self::Region(_) => progress.unmarked,
        }
    }
}

/// What a thread had to do with a scope.
#[derive(Clone, Debug)]
pub enum Overlap {
    /// The thread was in the scope itself, first and last at these times. So its own markers tell what belongs to it.
    Inside(Range<Instant>),
    /// The thread ran this many instructions while others were in the scope.
    Beside(u64),
}

#[derive(Default)]
struct Record {
    /// How many times the thread is in the scope now.
    depth: u32,
    inside: Option<Range<Instant>>,
    /// Runs while any other thread is in the scope.
    beside: Stopwatch,
}

impl Record {
    fn was_inside(&mut self, period: Range<Instant>) {
        self.inside.get_or_insert(period.clone()).end = period.end;
    }
}

#[derive(Default)]
pub struct Overlaps {
    scopes: FxHashMap<Scope, Record>,
    /// The thread's progress when [`Self::follow_selection`] was last called.
    watched: Progress,
    /// The instructions that it left uncounted while another thread was in a selected function.
    beside_selection: u64,
}

impl Overlaps {
    /// The overlaps of a thread that this one starts, for which this one's open scopes are another thread's.
    pub fn for_new_thread(&self) -> Self {
        let open = self.scopes.iter().filter(|(_, record)| record.depth > 0 || record.beside.is_held());
        let scopes = open.map(|(scope, record)| {
            let mut beside = record.beside.restarted();
            (0..record.depth).for_each(|_| beside.hold(true, 0));
            (scope.clone(), Record { beside, ..Record::default() })
        });
        Self { scopes: scopes.collect(), ..Self::default() }
    }

    pub fn is_inside(&self, scope: &Scope) -> bool {
        self.scopes.get(scope).is_some_and(|record| record.depth > 0)
    }

    /// The thread itself enters `scope`, or leaves it.
    pub fn cross(&mut self, scope: &Scope, enters: bool) {
        let (record, now) = (self.scopes.entry(scope.clone()).or_default(), Instant::now());
        record.depth = if enters { record.depth + 1 } else { record.depth.saturating_sub(1) };
        record.was_inside(now..now);
    }

    /// Another thread enters `scope`, or leaves it.
    pub fn follow(&mut self, scope: Scope, enters: bool, now: &Progress) {
        let left_out = scope.left_out(now);
        self.scopes.entry(scope).or_default().beside.hold(enters, left_out);
    }

    /// Whether the thread has counted anything since [`Self::follow_selection`].
    pub fn has_counted(&self, now: &Progress) -> bool {
        now.counted.instructions() != self.watched.counted.instructions()
    }

    /// Ends a period in which `any` thread may have run a selected function, and this one if it was `inside`.
    pub fn follow_selection(&mut self, any: bool, inside: Option<Range<Instant>>, now: &Progress) {
        let before = std::mem::replace(&mut self.watched, now.clone());
        if let Some(period) = inside {
            self.scopes.entry(Scope::Counting).or_default().was_inside(period);
        } else if any {
            add(&mut self.beside_selection, now.uncounted.wrapping_sub(before.uncounted));
        }
    }

    pub fn finish(mut self, now: &Progress) -> Vec<(Scope, Overlap)> {
        if self.beside_selection > 0 {
            self.scopes.entry(Scope::Counting).or_default();
        }
        let overlap = |(scope, record): (Scope, Record)| {
            let beside = record.beside.read(scope.left_out(now));
            let overlap = match record.inside {
                Some(inside) if record.depth > 0 => Overlap::Inside(inside.start..Instant::now()),
                Some(inside) => Overlap::Inside(inside),
                None if scope == Scope::Counting => Overlap::Beside(beside.max(self.beside_selection)),
                None => Overlap::Beside(beside),
            };
            (scope, overlap)
        };
        self.scopes.into_iter().map(overlap).collect()
    }
}
