//! Builds calling contexts from a stream of calls, in bounded memory.

use crate::{Context, FoldedCall, Function, Id, Profile, Table, Thread};
use rustc_hash::FxHashMap;

/// Past this many contexts, a new call path shares its function's root context.
const MAX_CONTEXTS: usize = 1 << 20;

/// Calling contexts under construction. A function that calls itself stays in one context.
#[derive(Clone, Debug, Default)]
pub struct CallTree {
    contexts: Table<Context>,
    roots: FxHashMap<(Id<Thread>, Id<Function>), Id<Context>>,
    children: FxHashMap<(Id<Context>, Id<Function>), Id<Context>>,
    folded: FxHashMap<(Id<Context>, Id<Context>), u64>,
    overflowed: bool,
}

impl CallTree {
    /// The context that runs after `caller` enters `function`, with `calls` added to its count.
    #[inline]
    pub fn enter(
        &mut self,
        thread: Id<Thread>,
        caller: Option<Id<Context>>,
        function: Id<Function>,
        calls: u64,
    ) -> Id<Context> {
        let callee = match caller {
            None => self.root(thread, function),
            Some(caller) if self.contexts[caller].function == function => caller,
            Some(caller) => match self.children.get(&(caller, function)) {
                Some(&child) => child,
                None => self.add_child(thread, caller, function),
            },
        };
        self.count_calls(caller, callee, calls);
        callee
    }

    /// Adds to the calls from `caller` into `callee`, a context that [`Self::enter`] gave for it.
    #[inline]
    pub fn count_calls(&mut self, caller: Option<Id<Context>>, callee: Id<Context>, calls: u64) {
        match caller {
            Some(caller) if self.contexts[callee].parent != Some(caller) => {
                if calls > 0 {
                    *self.folded.entry((caller, callee)).or_default() += calls;
                }
            }
            _ => self.contexts[callee].calls += calls,
        }
    }

    /// Adds to a context's own cost.
    #[inline]
    pub fn charge(&mut self, context: Id<Context>, cost: u64) {
        self.contexts[context].cost += cost;
    }

    /// The contexts so far.
    pub fn contexts(&self) -> &Table<Context> {
        &self.contexts
    }

    /// Makes these the contexts of `profile`, with a caveat if there were too many.
    pub fn store(self, profile: &mut Profile) {
        profile.contexts = self.contexts;
        profile.folded_calls =
            self.folded.into_iter().map(|((from, to), calls)| FoldedCall { from, to, calls }).collect();
        profile.folded_calls.sort_unstable_by_key(|call| (call.from, call.to));
        if self.overflowed {
            profile.caveats.push(format!(
                "There are more than {MAX_CONTEXTS} call paths. Later ones are not told apart, so inclusive \
                 costs may be too low; calls and own costs are exact."
            ));
        }
    }

    fn root(&mut self, thread: Id<Thread>, function: Id<Function>) -> Id<Context> {
        let root = Context { parent: None, thread, function, cost: 0, calls: 0 };
        *self.roots.entry((thread, function)).or_insert_with(|| self.contexts.add(root))
    }

    #[cold]
    fn add_child(&mut self, thread: Id<Thread>, caller: Id<Context>, function: Id<Function>) -> Id<Context> {
        if self.contexts.len() >= MAX_CONTEXTS {
            self.overflowed = true;
            return self.root(thread, function);
        }
        let child = self.contexts.add(Context { parent: Some(caller), thread, function, cost: 0, calls: 0 });
        self.children.insert((caller, function), child);
        child
    }
}
