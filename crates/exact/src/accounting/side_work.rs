//! Adds up side work: what other threads and child processes ran during a region, or while one thread was counted.

use crate::accounting::costs::add;
use crate::accounting::markers::{Overlap, Progress, Scope};
use crate::accounting::profiler::FinishedThread;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Instant;
use whycpu_profile::{Id, Process, SideWork};

const MAX_CAVEATS: usize = 3;

#[derive(Default)]
pub struct SideWorkTracker {
    /// By scope, what other threads of the same process ran meanwhile.
    beside: BTreeMap<Scope, u64>,
    /// When each process was first and last in each scope.
    periods: FxHashMap<Id<Process>, FxHashMap<Scope, Range<Instant>>>,
    parents: FxHashMap<Id<Process>, Id<Process>>,
    threads: Vec<(Id<Process>, Range<Instant>, Progress)>,
}

impl SideWorkTracker {
    /// Adds a thread that has ended.
    pub fn add(&mut self, thread: &FinishedThread) {
        for (scope, overlap) in &thread.overlaps {
            match overlap {
                Overlap::Beside(instructions) => {
                    add(self.beside.entry(scope.clone()).or_default(), *instructions)
                }
                Overlap::Inside(inside) => {
                    let periods = self.periods.entry(thread.process).or_default();
                    let period = periods.entry(scope.clone()).or_insert(inside.clone());
                    *period = period.start.min(inside.start)..period.end.max(inside.end);
                }
            }
        }
        self.parents.extend(thread.parent.map(|parent| (thread.process, parent)));
        self.threads.push((thread.process, thread.life.clone(), thread.progress.clone()));
    }

    /// A process does not hear of another's markers. So a child that lives during a scope is taken to do all its
    /// work then, unless it has that scope too.
    pub fn side_work(mut self) -> Vec<SideWork> {
        for (process, life, progress) in self.threads.iter().filter(|_| !self.periods.is_empty()) {
            let parent = |child: &Id<Process>| self.parents.get(child).copied();
            let ancestors = std::iter::successors(parent(process), parent);
            let mut scopes: Vec<&Scope> =
                (ancestors.filter_map(|ancestor| self.periods.get(&ancestor)).flatten())
                    .filter(|(_, period)| period.start < life.end && life.start < period.end)
                    .map(|(scope, _)| scope)
                    .filter(|scope| self.periods.get(process).is_none_or(|own| !own.contains_key(scope)))
                    .collect();
            scopes.sort_unstable();
            scopes.dedup();
            for scope in scopes {
                add(self.beside.entry(scope.clone()).or_default(), scope.left_out(progress));
            }
        }
        let row = |(scope, instructions)| match scope {
            Scope::Counting => SideWork { region: None, instructions },
            Scope::Region(name) => SideWork { region: Some(name.to_string()), instructions },
        };
        self.beside.into_iter().filter(|(_, instructions)| *instructions > 0).map(row).collect()
    }
}

/// Points out the largest of `side_work`.
pub fn caveats(side_work: &[SideWork]) -> Vec<String> {
    let mut largest: Vec<_> =
        side_work.iter().filter(|work| work.instructions > SideWork::NEGLIGIBLE).collect();
    largest.sort_by_key(|work| std::cmp::Reverse(work.instructions));
    let sentence = |work: &SideWork| {
        format!(
            "Other threads or child processes ran {} instructions {}, which its count leaves out.",
            work.instructions,
            work.period()
        )
    };
    largest.into_iter().take(MAX_CAVEATS).map(sentence).collect()
}
