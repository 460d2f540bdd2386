//! Gives each distinct call path one row, whatever its steps are made of.

use crate::{Id, Table};
use rustc_hash::FxHashMap;
use std::hash::Hash;

/// The last step of a call path, and the path that leads up to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallPath<Step> {
    /// The path of the caller, which comes earlier in the table. A root has none.
    pub parent: Option<Id<Self>>,
    /// What runs at the end of the path.
    pub step: Step,
}

/// A tree of call paths under construction.
#[derive(Clone, Debug)]
pub struct CallPaths<Step> {
    /// The paths, in the order in which they were first seen.
    pub rows: Table<CallPath<Step>>,
    index: FxHashMap<CallPath<Step>, Id<CallPath<Step>>>,
}

impl<Step> Default for CallPaths<Step> {
    fn default() -> Self {
        Self { rows: Table::default(), index: FxHashMap::default() }
    }
}

impl<Step: Copy + Eq + Hash> CallPaths<Step> {
    /// The path that takes `step` from `parent`, added if it is new.
    #[inline]
    pub fn child(&mut self, parent: Option<Id<CallPath<Step>>>, step: Step) -> Id<CallPath<Step>> {
        *self.index.entry(CallPath { parent, step }).or_insert_with_key(|&path| self.rows.add(path))
    }

    /// The path from `parent` on through `steps`, outermost first.
    pub fn extend(
        &mut self,
        parent: Option<Id<CallPath<Step>>>,
        steps: impl IntoIterator<Item = Step>,
    ) -> Option<Id<CallPath<Step>>> {
        steps.into_iter().fold(parent, |parent, step| Some(self.child(parent, step)))
    }
}

impl<Step: Copy> Table<CallPath<Step>> {
    /// The steps of `path`, innermost first.
    pub fn steps(&self, path: Id<CallPath<Step>>) -> impl Iterator<Item = Step> {
        std::iter::successors(Some(&self[path]), |path| Some(&self[path.parent?])).map(|path| path.step)
    }
}
