//! Builds calling contexts from a stream of calls, in bounded memory.

use crate::{Context, FoldedCall, Function, Id, Profile, Table, Thread};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Past this many contexts, a new call path shares its function's root context.
const MAX_CONTEXTS: usize = 1 << 20;
const NESTED: u32 = u32::MAX;

/// Calling contexts under construction.
///
/// Recursion goes back to a caller's context when no other function has joined the path since. So the
/// functions on a context's path are always those on the real stack, and inclusive costs are exact.
#[derive(Clone, Debug, Default)]
pub struct CallTree {
    contexts: Table<Context>,
    /// For each context, how many different functions lie on its path.
    variety: Vec<u32>,
    path: Path,
    roots: FxHashMap<(Id<Thread>, Id<Function>), Id<Context>>,
    links: FxHashMap<(Id<Context>, Id<Function>), Link>,
    folded: Vec<FoldedCall>,
    /// The contexts of this tree and its siblings.
    used: Arc<AtomicUsize>,
    overflowed: bool,
}

/// Where a call from one context into one function leads. Keeping it spares the next call a lookup.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    callee: Id<Context>,
    folded: u32,
}

impl Default for Link {
    fn default() -> Self {
        Self::nested(Id::new(0))
    }
}

impl Link {
    fn nested(callee: Id<Context>) -> Self {
        Self { callee, folded: NESTED }
    }
}

impl CallTree {
    /// An empty tree that shares the limit on contexts with this one.
    pub fn sibling(&self) -> Self {
        Self { used: self.used.clone(), ..Self::default() }
    }

    /// The context that runs after `caller` enters `function`, with `calls` added to its count.
    #[inline]
    pub fn enter(
        &mut self,
        thread: Id<Thread>,
        caller: Option<Id<Context>>,
        function: Id<Function>,
        calls: u64,
    ) -> Id<Context> {
        let link = self.link(thread, caller, function);
        self.follow(link, calls)
    }

    /// Adds to the calls from `caller` into `callee`, a context that [`Self::enter`] gave for it.
    #[inline]
    pub fn count_calls(&mut self, caller: Option<Id<Context>>, callee: Id<Context>, calls: u64) {
        let Context { parent, thread, function, .. } = self.contexts[callee];
        let link = if parent == caller { Link::nested(callee) } else { self.link(thread, caller, function) };
        self.follow(link, calls);
    }

    /// The way from `caller` into `function`.
    #[inline]
    pub fn link(&mut self, thread: Id<Thread>, caller: Option<Id<Context>>, function: Id<Function>) -> Link {
        let Some(caller) = caller else { return Link::nested(self.root(thread, function)) };
        match self.links.get(&(caller, function)) {
            Some(&link) => link,
            None => self.add_link(thread, caller, function),
        }
    }

    /// Counts `calls` along `link`, and gives the context that then runs.
    #[inline]
    pub fn follow(&mut self, link: Link, calls: u64) -> Id<Context> {
        match self.folded.get_mut(link.folded as usize) {
            Some(folded) => folded.calls += calls,
            None => self.contexts[link.callee].calls += calls,
        }
        link.callee
    }

    /// Adds to a context's own cost.
    #[inline]
    pub fn charge(&mut self, context: Id<Context>, cost: u64) {
        let own = &mut self.contexts[context].cost;
        *own = own.wrapping_add(cost);
    }

    /// The contexts so far.
    pub fn contexts(&self) -> &Table<Context> {
        &self.contexts
    }

    /// Every cost and call count so far, for [`Self::restore_counts`].
    pub fn save_counts(&self) -> SavedCounts {
        let contexts = self.contexts.iter().map(|context| (context.cost, context.calls)).collect();
        SavedCounts { contexts, folded: self.folded.iter().map(|call| call.calls).collect() }
    }

    /// Forgets all that was counted since `saved`. Contexts and links stay valid.
    pub fn restore_counts(&mut self, saved: &SavedCounts) {
        for (index, context) in self.contexts.iter_mut().enumerate() {
            (context.cost, context.calls) = saved.contexts.get(index).copied().unwrap_or_default();
        }
        for (index, call) in self.folded.iter_mut().enumerate() {
            call.calls = saved.folded.get(index).copied().unwrap_or_default();
        }
    }

    /// Frees what only further calls would need.
    pub fn close(&mut self) {
        (self.variety, self.path, self.roots, self.links) = Default::default();
    }

    /// Makes these the contexts of `profile`, with a caveat if there were too many.
    pub fn store(self, profile: &mut Profile) {
        (profile.contexts, profile.folded_calls) = Default::default();
        self.append(profile, |_| true, |function| function);
    }

    /// Adds to `profile` the contexts that are `wanted` and their callers, with each function `renamed`.
    pub fn append(
        mut self,
        profile: &mut Profile,
        wanted: impl Fn(&Context) -> bool,
        mut renamed: impl FnMut(Id<Function>) -> Id<Function>,
    ) {
        self.close();
        self.folded.retain(|call| call.calls > 0);
        let mut kept: Vec<bool> = self.contexts.iter().map(wanted).collect();
        for call in &self.folded {
            (kept[call.from.index()], kept[call.to.index()]) = (true, true);
        }
        for (id, context) in self.contexts.rows().rev() {
            if let Some(parent) = context.parent {
                kept[parent.index()] |= kept[id.index()];
            }
        }
        let mut moved = vec![Id::new(0); kept.len()];
        for (id, context) in self.contexts.rows().filter(|(id, _)| kept[id.index()]) {
            let parent = context.parent.map(|parent| moved[parent.index()]);
            let function = renamed(context.function);
            moved[id.index()] = profile.contexts.add(Context { parent, function, ..*context });
        }
        self.folded.sort_unstable_by_key(|call| (call.from, call.to));
        profile.folded_calls.extend(self.folded.iter().map(|call| FoldedCall {
            from: moved[call.from.index()],
            to: moved[call.to.index()],
            calls: call.calls,
        }));
        let caveat = format!(
            "There are more than {MAX_CONTEXTS} call paths. Later ones are not told apart, so inclusive \
             costs may be too low; calls and own costs are exact."
        );
        if self.overflowed && !profile.caveats.contains(&caveat) {
            profile.caveats.push(caveat);
        }
    }

    fn root(&mut self, thread: Id<Thread>, function: Id<Function>) -> Id<Context> {
        *self.roots.entry((thread, function)).or_insert_with(|| {
            self.variety.push(1);
            self.contexts.add(Context { parent: None, thread, function, cost: 0, calls: 0 })
        })
    }

    #[cold]
    fn add_link(&mut self, thread: Id<Thread>, caller: Id<Context>, function: Id<Function>) -> Link {
        self.path.lead_to(caller, &self.contexts);
        let earlier = self.path.innermost.get(&function).copied().flatten();
        let variety = self.variety[caller.index()];
        let link = match earlier.filter(|earlier| self.variety[earlier.index()] == variety) {
            Some(earlier) => self.fold(caller, earlier),
            None if self.used.fetch_add(1, Ordering::Relaxed) >= MAX_CONTEXTS => {
                self.overflowed = true;
                let root = self.root(thread, function);
                self.fold(caller, root)
            }
            None => {
                self.variety.push(variety + u32::from(earlier.is_none()));
                let child = Context { parent: Some(caller), thread, function, cost: 0, calls: 0 };
                Link::nested(self.contexts.add(child))
            }
        };
        self.links.insert((caller, function), link);
        link
    }

    fn fold(&mut self, from: Id<Context>, to: Id<Context>) -> Link {
        self.folded.push(FoldedCall { from, to, calls: 0 });
        Link { callee: to, folded: self.folded.len() as u32 - 1 }
    }
}

/// The callers of one context. The next new context is mostly near the last, so little of it changes.
#[derive(Clone, Debug, Default)]
struct Path {
    /// Each context from the root on, and the one before it of the same function.
    steps: Vec<(Id<Context>, Option<Id<Context>>)>,
    innermost: FxHashMap<Id<Function>, Option<Id<Context>>>,
}

impl Path {
    fn lead_to(&mut self, end: Id<Context>, contexts: &Table<Context>) {
        let (mut missing, mut wanted) = (Vec::new(), Some(end));
        // A context is younger than its callers, so the younger of the two cannot be on the other's path.
        while self.steps.last().map(|step| step.0) != wanted {
            let last = self.steps.last().map(|step| step.0);
            if let Some(context) = wanted.filter(|_| wanted > last) {
                missing.push(context);
                wanted = contexts[context].parent;
            } else if let Some((context, earlier)) = self.steps.pop() {
                self.innermost.insert(contexts[context].function, earlier);
            }
        }
        for context in missing.into_iter().rev() {
            let earlier = self.innermost.insert(contexts[context].function, Some(context));
            self.steps.push((context, earlier.flatten()));
        }
    }
}

/// The counts of a [`CallTree`] at one moment. The default is the moment before the first.
#[derive(Clone, Debug, Default)]
pub struct SavedCounts {
    contexts: Vec<(u64, u64)>,
    folded: Vec<u64>,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Enters each function of `path` in turn at a cost of 1.
    fn profile_of(path: impl Iterator<Item = usize>) -> Profile {
        let mut profile = Profile::default();
        for _ in 0..3 {
            profile.functions.add(Function::new(String::new(), Id::new(0), None));
        }
        let mut tree = CallTree::default();
        path.fold(None, |caller, function| {
            let callee = tree.enter(Id::new(0), caller, Id::new(function), 1);
            tree.charge(callee, 1);
            Some(callee)
        });
        tree.store(&mut profile);
        profile
    }

    #[test]
    fn mutual_recursion_takes_few_contexts_and_keeps_totals() {
        let profile = profile_of([0].into_iter().chain([1, 2].into_iter().cycle().take(1000)));
        assert_eq!(profile.contexts.len(), 4);
        let totals: Vec<_> =
            profile.function_totals().iter().map(|total| (total.own, total.inclusive, total.calls)).collect();
        assert_eq!(totals, [(1, 1001, 1), (500, 1000, 500), (500, 999, 500)]);
    }
}
