//! Walks down a tree whose rows know only their parents.

use crate::{Context, Id, Profile, Table};

/// The rows of a tree, linked for walks from the roots down.
pub(crate) struct Walk<T> {
    first_root: Option<Id<T>>,
    first_child: Vec<Option<Id<T>>>,
    next_sibling: Vec<Option<Id<T>>>,
}

/// A step of a walk. A row is left after all its children.
pub(crate) enum Visit<T> {
    Enter(Id<T>),
    Leave(Id<T>),
}

impl Profile {
    /// Whether each context lies below another of its group. Groups are numbered up to `groups`.
    pub fn nested_contexts(&self, groups: usize, group: impl Fn(Id<Context>) -> Option<usize>) -> Vec<bool> {
        let mut is_nested = vec![false; self.contexts.len()];
        Walk::of(&self.contexts).nested(groups, group, |id| is_nested[id.index()] = true);
        is_nested
    }
}

impl Walk<Context> {
    pub fn of(contexts: &Table<Context>) -> Self {
        Self::new(contexts.iter().map(|context| context.parent))
    }
}

impl<T> Walk<T> {
    /// From the parent of each row, in table order.
    pub fn new(parents: impl ExactSizeIterator<Item = Option<Id<T>>>) -> Self {
        let blank = vec![None; parents.len()];
        let mut walk = Self { first_root: None, first_child: blank.clone(), next_sibling: blank };
        for (index, parent) in parents.enumerate() {
            let head = parent.map_or(&mut walk.first_root, |parent| &mut walk.first_child[parent.index()]);
            walk.next_sibling[index] = head.replace(Id::new(index));
        }
        walk
    }

    /// Enters and leaves every row, depth first.
    pub fn visits(&self) -> impl Iterator<Item = Visit<T>> {
        let (mut path, mut next) = (Vec::new(), self.first_root);
        std::iter::from_fn(move || {
            if let Some(entered) = next {
                path.push(entered);
                next = self.first_child[entered.index()];
                return Some(Visit::Enter(entered));
            }
            let left = path.pop()?;
            next = self.next_sibling[left.index()];
            Some(Visit::Leave(left))
        })
    }

    /// Gives `visit` each row that lies below another of its group. Groups are numbered up to `groups`.
    pub fn nested(
        &self,
        groups: usize,
        group: impl Fn(Id<T>) -> Option<usize>,
        mut visit: impl FnMut(Id<T>),
    ) {
        let mut active = vec![0u32; groups];
        for step in self.visits() {
            match step {
                Visit::Enter(row) => {
                    if let Some(group) = group(row) {
                        if active[group] > 0 {
                            visit(row);
                        }
                        active[group] += 1;
                    }
                }
                Visit::Leave(row) => group(row).into_iter().for_each(|group| active[group] -= 1),
            }
        }
    }
}
