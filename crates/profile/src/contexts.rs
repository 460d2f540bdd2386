//! Calling contexts: who spent the cost, under which callers.

use crate::{Function, Id, Profile, Thread};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// One function under one chain of callers in one thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Context {
    /// The caller's context, or `None` at a root. A thread may have several roots.
    pub parent: Option<Id<Context>>,
    /// The thread; the same as the parent's.
    pub thread: Id<Thread>,
    /// The function.
    pub function: Id<Function>,
    /// The cost of the function itself, in the unit of [`crate::Kind`].
    pub cost: u64,
    /// Entries from the parent, by a call or a tail jump. Sampling does not count them.
    pub calls: u64,
}

/// The name of a context that stands for its caller's cheapest call paths, when there are too many to keep. Its
/// children are the functions on those paths, each once and with no callees.
pub const FOLDED: &str = "[folded]";

/// Calls whose cost went to a context that is not a child of the caller's: recursion, a loop of tail calls, or calls
/// into a child of a [`FOLDED`] context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FoldedCall {
    /// The caller.
    pub from: Id<Context>,
    /// The context that holds the callee's cost.
    pub to: Id<Context>,
    /// How many calls.
    pub calls: u64,
    /// For calls into a child of a [`FOLDED`] context, their share of [`crate::Edge::inclusive`].
    #[serde(default)]
    pub inclusive: u64,
    /// And of [`crate::Edge::outermost`].
    #[serde(default)]
    pub outermost: u64,
}

impl FoldedCall {
    /// Calls whose cost lies in the tree.
    pub fn new(from: Id<Context>, to: Id<Context>, calls: u64) -> Self {
        Self { from, to, calls, inclusive: 0, outermost: 0 }
    }
}

/// The thread, the parent and the function that identify a context.
type ContextKey = (Id<Thread>, Option<Id<Context>>, Id<Function>);

/// Finds contexts by their place in the tree while a profile is being filled.
#[derive(Debug, Default)]
pub struct ContextIndex(FxHashMap<ContextKey, Id<Context>>);

impl ContextIndex {
    /// The context of `function` under `parent`, added with no cost if it is new.
    pub fn child(
        &mut self,
        profile: &mut Profile,
        thread: Id<Thread>,
        parent: Option<Id<Context>>,
        function: Id<Function>,
    ) -> Id<Context> {
        *self
            .0
            .entry((thread, parent, function))
            .or_insert_with(|| profile.contexts.add(Context { parent, thread, function, cost: 0, calls: 0 }))
    }
}

impl Profile {
    /// The calls between contexts: those that made a child context, then the folded ones.
    pub fn calls(&self) -> impl Iterator<Item = FoldedCall> {
        let nested = |(to, child): (_, &Context)| Some(FoldedCall::new(child.parent?, to, child.calls));
        self.contexts.rows().filter_map(nested).chain(self.folded_calls.iter().copied())
    }

    /// The function of the [`FOLDED`] contexts, if there are any.
    pub fn fold_function(&self) -> Option<Id<Function>> {
        let is_fold =
            |function: &Function| function.name == FOLDED && self.modules[function.module].name == FOLDED;
        self.functions.rows().find(|(_, function)| is_fold(function)).map(|(id, _)| id)
    }

    /// Tells whether a context is a [`FOLDED`] one or a child of one, and so stands for no call path.
    pub fn is_folded(&self) -> impl Fn(&Context) -> bool {
        let fold = self.fold_function();
        move |context| {
            fold.is_some_and(|fold| {
                context.function == fold
                    || context.parent.is_some_and(|parent| self.contexts[parent].function == fold)
            })
        }
    }

    /// Whether some calls were charged outside their callers, as whycpu 0.1.0 did past its limit on contexts.
    /// Inclusive costs are then too low.
    pub fn has_orphaned_calls(&self) -> bool {
        let mut roots: Vec<Id<Context>> = Vec::with_capacity(self.contexts.len());
        for (id, context) in self.contexts.rows() {
            roots.push(context.parent.map_or(id, |parent| roots[parent.index()]));
        }
        self.folded_calls.iter().any(|call| roots[call.from.index()] != roots[call.to.index()])
    }

    /// `context` and its callers, innermost first.
    pub fn stack(&self, context: Id<Context>) -> impl Iterator<Item = &Context> {
        std::iter::successors(Some(&self.contexts[context]), |child| Some(&self.contexts[child.parent?]))
    }
}
