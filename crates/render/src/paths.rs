//! Call paths with the threads put together.

use std::cmp::Reverse;
use whycpu_profile::{CallPath, CallPaths, Cost, Function, Id, Profile};

/// One function under one chain of callers.
pub(crate) type PathId = Id<CallPath<Id<Function>>>;

/// A tree that the contexts of one or more profiles with the same functions are laid over.
#[derive(Debug, Default)]
pub(crate) struct Overlay {
    pub paths: CallPaths<Id<Function>>,
    /// How many callers each path has.
    pub depths: Vec<u32>,
}

/// The paths with each before its callees, and the dearest of siblings first.
pub(crate) struct Preorder {
    pub paths: Vec<PathId>,
    /// The place of each path in that order.
    pub position: Vec<u32>,
}

impl Overlay {
    /// The tree of `paths`.
    pub fn of(paths: CallPaths<Id<Function>>) -> Self {
        let mut tree = Self { paths, depths: Vec::new() };
        tree.add_depths();
        tree
    }

    /// Adds the contexts of `profile`, and gives the path of each.
    pub fn add(&mut self, profile: &Profile) -> Vec<PathId> {
        let mut path_of: Vec<PathId> = Vec::with_capacity(profile.contexts.len());
        for context in profile.contexts.iter() {
            path_of.push(
                self.paths.child(context.parent.map(|parent| path_of[parent.index()]), context.function),
            );
        }
        self.add_depths();
        path_of
    }

    fn add_depths(&mut self) {
        for path in self.paths.rows.iter().skip(self.depths.len()) {
            self.depths.push(path.parent.map_or(0, |parent| self.depths[parent.index()] + 1));
        }
    }

    /// The own `cost` of `profile` on each path, given what [`Self::add`] gave for it.
    pub fn costs(&self, profile: &Profile, cost: Id<Cost>, path_of: &[PathId]) -> Vec<u64> {
        let mut costs = vec![0; self.paths.rows.len()];
        for (context, path) in profile.contexts.iter().zip(path_of) {
            costs[path.index()] += context.costs[cost];
        }
        costs
    }

    /// Each path's `own` cost with that of all below it.
    pub fn inclusive(&self, own: &[u64]) -> Vec<u64> {
        let mut costs = own.to_vec();
        for (id, path) in self.paths.rows.rows().rev() {
            if let Some(parent) = path.parent {
                costs[parent.index()] = costs[parent.index()].saturating_add(costs[id.index()]);
            }
        }
        costs
    }

    pub fn preorder(&self, own: &[u64]) -> Preorder {
        let (inclusive, sizes) = (self.inclusive(own), self.inclusive(&vec![1; own.len()]));
        let sibling = |(id, path): (PathId, &CallPath<_>)| (path.parent, Reverse(inclusive[id.index()]), id);
        let mut siblings: Vec<_> = self.paths.rows.rows().map(sibling).collect();
        siblings.sort_unstable();
        // Families come in the order of their parents, so a parent has its place before its children do.
        let mut order = Preorder { paths: vec![Id::new(0); own.len()], position: vec![0; own.len()] };
        for family in siblings.chunk_by(|a, b| a.0 == b.0) {
            let mut next = family[0].0.map_or(0, |parent| order.position[parent.index()] + 1);
            for &(.., id) in family {
                (order.paths[next as usize], order.position[id.index()]) = (id, next);
                next += sizes[id.index()] as u32;
            }
        }
        order
    }
}
