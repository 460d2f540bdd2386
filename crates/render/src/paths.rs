//! Call paths with the threads put together.

use rustc_hash::FxHashMap;
use whycpu_profile::{Function, Id, Profile, Table};

/// One frame under one chain of callers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Path {
    /// It comes earlier in the table.
    pub parent: Option<Id<Path>>,
    /// The number that stands for the function.
    pub frame: u32,
}

/// A tree that the contexts of one or more profiles are laid over.
#[derive(Debug, Default)]
pub(crate) struct Paths {
    pub table: Table<Path>,
    known: FxHashMap<(Option<Id<Path>>, u32), Id<Path>>,
}

impl Paths {
    /// Adds the contexts of `profile`, and gives its own cost on each path so far.
    pub fn add(&mut self, profile: &Profile, frame: impl Fn(Id<Function>) -> u32) -> Vec<u64> {
        let mut path_of: Vec<Id<Path>> = Vec::with_capacity(profile.contexts.len());
        for context in profile.contexts.iter() {
            let (parent, frame) =
                (context.parent.map(|parent| path_of[parent.index()]), frame(context.function));
            path_of.push(
                *self.known.entry((parent, frame)).or_insert_with(|| self.table.add(Path { parent, frame })),
            );
        }
        let mut costs = vec![0; self.table.len()];
        for (context, path) in profile.contexts.iter().zip(path_of) {
            costs[path.index()] += context.cost;
        }
        costs
    }
}
