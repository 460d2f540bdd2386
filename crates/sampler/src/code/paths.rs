//! Keeps each distinct call path once.

use rustc_hash::FxHashMap;
use whycpu_profile::{Function, Id};

/// A function under a chain of callers, in any thread.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Path {
    pub caller: Option<Id<Path>>,
    pub function: Id<Function>,
}

#[derive(Default)]
pub struct Paths {
    pub rows: Vec<Path>,
    index: FxHashMap<Path, Id<Path>>,
}

impl Paths {
    /// The path from `caller` on through `functions`, outermost first.
    pub fn intern(
        &mut self,
        caller: Option<Id<Path>>,
        functions: impl Iterator<Item = Id<Function>>,
    ) -> Option<Id<Path>> {
        functions.fold(caller, |caller, function| {
            Some(*self.index.entry(Path { caller, function }).or_insert_with_key(|&path| {
                self.rows.push(path);
                Id::new(self.rows.len() - 1)
            }))
        })
    }

    /// The functions of a path, innermost first.
    pub fn functions(&self, path: Id<Path>) -> impl Iterator<Item = Id<Function>> {
        let steps = std::iter::successors(Some(self.rows[path.index()]), |step| {
            Some(self.rows[step.caller?.index()])
        });
        steps.map(|step| step.function)
    }
}
