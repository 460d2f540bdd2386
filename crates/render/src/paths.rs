//! Call paths with the threads put together.

use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use whycpu_profile::{Function, Id, Profile, Table};

/// One function under one chain of callers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Path {
    /// It comes earlier in the table.
    pub parent: Option<Id<Path>>,
    pub function: Id<Function>,
    /// How many callers it has.
    pub depth: u32,
}

/// A tree that the contexts of one or more profiles with the same functions are laid over.
#[derive(Debug, Default)]
pub(crate) struct Paths {
    pub table: Table<Path>,
    known: FxHashMap<(u32, Id<Function>), Id<Path>>,
}

/// The paths with each before its callees, and the dearest of siblings first.
pub(crate) struct Preorder {
    pub paths: Vec<Id<Path>>,
    /// The place of each path in that order.
    pub position: Vec<u32>,
}

impl Paths {
    /// Adds the contexts of `profile`, and gives the path of each.
    pub fn add(&mut self, profile: &Profile) -> Vec<Id<Path>> {
        let mut path_of: Vec<Id<Path>> = Vec::with_capacity(profile.contexts.len());
        for context in profile.contexts.iter() {
            let (parent, function) = (context.parent.map(|parent| path_of[parent.index()]), context.function);
            let key = (parent.map_or(u32::MAX, |parent| parent.index() as u32), function);
            path_of.push(*self.known.entry(key).or_insert_with(|| {
                let depth = parent.map_or(0, |parent| self.table[parent].depth + 1);
                self.table.add(Path { parent, function, depth })
            }));
        }
        path_of
    }

    /// The own cost of `profile` on each path, given what [`Self::add`] gave for it.
    pub fn costs(&self, profile: &Profile, path_of: &[Id<Path>]) -> Vec<u64> {
        let mut costs = vec![0; self.table.len()];
        for (context, path) in profile.contexts.iter().zip(path_of) {
            costs[path.index()] += context.costs[profile.shown()];
        }
        costs
    }

    /// Each path's `own` cost with that of all below it.
    pub fn inclusive(&self, own: &[u64]) -> Vec<u64> {
        let mut costs = own.to_vec();
        for (id, path) in self.table.rows().rev() {
            if let Some(parent) = path.parent {
                costs[parent.index()] = costs[parent.index()].saturating_add(costs[id.index()]);
            }
        }
        costs
    }

    pub fn preorder(&self, own: &[u64]) -> Preorder {
        let (inclusive, sizes) = (self.inclusive(own), self.inclusive(&vec![1; own.len()]));
        let sibling = |(id, path): (Id<Path>, &Path)| (path.parent, Reverse(inclusive[id.index()]), id);
        let mut siblings: Vec<_> = self.table.rows().map(sibling).collect();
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
