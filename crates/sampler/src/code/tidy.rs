//! Keeps the names and call paths of a standing session from growing for ever.

use super::Stacks;
use super::names::Names;
use crate::tasks::{Tasks, Thread};

/// A standing session tidies its call paths when they have doubled, but not below this many.
const FEW_PATHS: usize = 20_000;
/// It starts its names afresh at this many functions, which only ever new code brings it to.
const MANY_FUNCTIONS: usize = 50_000;

impl Stacks {
    pub fn is_bloated(&self) -> bool {
        self.paths.rows.len() > FEW_PATHS.max(2 * self.paths_when_tidied)
            || self.names.tables.functions.len() > MANY_FUNCTIONS
    }

    /// Drops the call paths that no sample has. If there are too many names, it drops those and the samples.
    pub fn keep_only_used(&mut self, tasks: &mut Tasks) {
        if self.names.tables.functions.len() > MANY_FUNCTIONS {
            self.names = Names::new(self.names.preparer.clone());
            self.samples.clear();
            tasks.threads.values_mut().for_each(Thread::start_afresh);
            tasks.members.values_mut().for_each(|member| {
                (member.executable, member.main_entry, member.runtime_entry) = Default::default()
            });
        }
        let earlier = std::mem::take(&mut self.paths);
        for sample in &mut self.samples {
            let functions: Vec<_> = earlier.functions(sample.path).collect();
            sample.path = self.paths.intern(None, functions.into_iter().rev()).unwrap_or(sample.path);
        }
        self.paths_when_tidied = self.paths.rows.len();
    }
}
