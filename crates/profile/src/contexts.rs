//! Calling contexts: who spent the cost, under which callers.

use crate::{CallPath, Costs, Function, Id, Table, Thread};

/// One function under one chain of callers in one thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Context {
    /// The caller's context, or `None` at a root. A thread may have several roots.
    pub parent: Option<Id<Context>>,
    /// The thread; the same as the parent's.
    pub thread: Id<Thread>,
    /// The function.
    pub function: Id<Function>,
    /// What the function itself spent.
    pub costs: Costs,
    /// Entries from the parent, by a call or a tail jump. Sampling does not count them.
    pub calls: u64,
}

impl Context {
    /// A context that has cost nothing yet.
    #[inline]
    pub fn new(parent: Option<Id<Self>>, thread: Id<Thread>, function: Id<Function>) -> Self {
        Self { parent, thread, function, costs: Costs::default(), calls: 0 }
    }

    /// Such a context for each of `paths`, with the same id.
    pub(crate) fn of_paths(paths: &[CallPath<(Id<Thread>, Id<Function>)>]) -> Table<Self> {
        let context = |&CallPath { parent, step: (thread, function) }: &CallPath<_>| {
            Self::new(parent.map(|parent| Id::new(parent.index())), thread, function)
        };
        paths.iter().map(context).collect()
    }
}

/// The name of a context that stands for its caller's cheapest call paths, when there are too many to keep. Its
/// children are the functions on those paths, each once and with no callees.
pub const FOLDED: &str = "[folded]";

/// Calls whose cost went to a context that is not a child of the caller's: recursion, a loop of tail calls, or calls
/// into a child of a [`FOLDED`] context.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FoldedCall {
    /// The caller.
    pub from: Id<Context>,
    /// The context that holds the callee's cost.
    pub to: Id<Context>,
    /// How many calls.
    pub calls: u64,
    /// For calls into a child of a [`FOLDED`] context, their share of [`crate::Edge::inclusive`].
    pub inclusive: Costs,
    /// For such calls, their share of [`crate::Edge::outermost`].
    pub outermost: Costs,
}

impl FoldedCall {
    /// Calls whose cost lies in the tree.
    pub fn new(from: Id<Context>, to: Id<Context>, calls: u64) -> Self {
        Self { from, to, calls, inclusive: Costs::default(), outermost: Costs::default() }
    }

    /// The same calls, after the contexts have been given new ids.
    pub fn moved(&self, new: impl Fn(Id<Context>) -> Id<Context>) -> Self {
        Self { from: new(self.from), to: new(self.to), ..self.clone() }
    }
}
