//! Builds calling contexts from a stream of calls, in bounded memory.

mod folding;
#[cfg(test)]
mod tests;

use crate::{Context, Cost, Costs, FOLDED, FoldedCall, Function, Id, Module, Profile, Table, Thread};
use folding::{FOLD, Rows};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Past this many contexts in a tree and its siblings, the large ones are crowded.
const MAX_CONTEXTS: usize = 1 << 21;
/// A tree with no more contexts than this is never crowded.
const FEW_CONTEXTS: usize = 1 << 17;
const NESTED: u32 = u32::MAX;

/// Calling contexts under construction.
///
/// Recursion goes back to a caller's context when no other function has joined the path since. So the
/// functions on a context's path are always those on the real stack, and inclusive costs are exact. Its
/// owner bounds its memory, by calling [`Self::fold`] whenever it [is crowded](Self::is_crowded).
#[derive(Debug, Default)]
pub struct CallTree {
    rows: Rows,
    /// A copy of the rows at the last checkpoint.
    saved: Rows,
    /// For each context, how many different functions lie on its path.
    variety: Vec<u32>,
    path: Ancestors,
    roots: FxHashMap<(Id<Thread>, Id<Function>), Id<Context>>,
    links: FxHashMap<(Id<Context>, Id<Function>), Link>,
    /// By caller and callee, the calls that lead to a context which is not the caller's child.
    detours: FxHashMap<(Id<Context>, Id<Context>), Link>,
    /// The contexts of this tree and its siblings, but for the closed ones.
    used: Arc<AtomicUsize>,
    /// How many contexts the last fold left.
    size_when_folded: usize,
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

    /// The way from `caller` into `callee`, which may be any context of its thread.
    #[inline]
    pub fn link_to(&mut self, caller: Option<Id<Context>>, callee: Id<Context>) -> Link {
        let Some(from) = caller.filter(|_| self.rows.contexts[callee].parent != caller) else {
            return Link::nested(callee);
        };
        *self.detours.entry((from, callee)).or_insert_with(|| {
            self.rows.folded.push(FoldedCall::new(from, callee, 0));
            Link { callee, folded: self.rows.folded.len() as u32 - 1 }
        })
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
        match self.rows.folded.get_mut(link.folded as usize) {
            Some(folded) => folded.calls += calls,
            None => self.rows.contexts[link.callee].calls += calls,
        }
        link.callee
    }

    /// Adds to a context's own default cost.
    #[inline]
    pub fn charge(&mut self, context: Id<Context>, amount: u64) {
        self.costs_mut(context).add(Cost::DEFAULT, amount);
    }

    /// A context's own costs, to add to.
    #[inline]
    pub fn costs_mut(&mut self, context: Id<Context>) -> &mut Costs {
        &mut self.rows.contexts[context].costs
    }

    /// The contexts so far.
    pub fn contexts(&self) -> &Table<Context> {
        &self.rows.contexts
    }

    /// Keeps what was counted so far from [`Self::roll_back`].
    pub fn checkpoint(&mut self) {
        self.saved.clone_from(&self.rows);
    }

    /// Forgets all that was counted since the last checkpoint. Contexts and links stay valid.
    pub fn roll_back(&mut self) {
        self.rows.take_counts(&self.saved);
    }

    /// Moves what was counted since the start to a tree of its own, which takes no more calls. Contexts and links
    /// stay valid.
    pub fn split_off(&mut self) -> Self {
        let mut rows = Rows::default();
        let folded = self.rows.folded.iter().filter(|call| has_counts(call)).cloned().collect::<Vec<_>>();
        let kept =
            kept(&self.rows.contexts, &folded, |context| !context.costs.is_zero() || context.calls > 0);
        let mut moved = vec![Id::new(0); kept.len()];
        for (id, context) in self.rows.contexts.rows().filter(|(id, _)| kept[id.index()]) {
            let parent = context.parent.map(|parent| moved[parent.index()]);
            moved[id.index()] = rows.contexts.add(Context { parent, ..context.clone() });
        }
        rows.folded = folded.iter().map(|call| call.moved(|id| moved[id.index()])).collect();
        self.rows.take_counts(&Rows::default());
        Self { rows, ..Self::default() }
    }

    /// Puts all its contexts down to `thread`. It must take no more calls.
    pub fn move_to(&mut self, thread: Id<Thread>) {
        self.rows.contexts.iter_mut().for_each(|context| context.thread = thread);
    }

    /// Whether it is time to fold.
    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.rows.contexts.len() > FEW_CONTEXTS.max(2 * self.size_when_folded)
            && self.used.load(Ordering::Relaxed) > MAX_CONTEXTS
    }

    /// Folds the cheapest call paths, to half as many contexts. Gives the new id of each old one, which may be used
    /// further if it is `pinned`. No link stays valid.
    #[cold]
    pub fn fold(&mut self, pinned: impl IntoIterator<Item = Id<Context>>) -> Vec<Id<Context>> {
        let variety = std::mem::take(&mut self.variety);
        self.used.fetch_sub(variety.len(), Ordering::Relaxed);
        self.close();
        let moved = self.fold_rows(self.rows.contexts.len() / 2, pinned);
        self.size_when_folded = self.rows.contexts.len();
        self.used.fetch_add(self.size_when_folded, Ordering::Relaxed);
        self.variety = vec![0; self.size_when_folded];
        moved.iter().zip(variety).for_each(|(new, variety)| self.variety[new.index()] = variety);
        for (id, context) in self.rows.contexts.rows().filter(|(_, context)| !self.rows.is_folded(context)) {
            match context.parent {
                Some(parent) => _ = self.links.insert((parent, context.function), Link::nested(id)),
                None => _ = self.roots.insert((context.thread, context.function), id),
            }
        }
        moved
    }

    fn fold_rows(&mut self, room: usize, pinned: impl IntoIterator<Item = Id<Context>>) -> Vec<Id<Context>> {
        let plan = self.rows.plan(room, pinned);
        let (rows, moved) = self.rows.after(&plan);
        let mut before = std::mem::replace(&mut self.rows, rows);
        if !self.saved.contexts.is_empty() {
            before.take_counts(&self.saved);
            self.saved = before.after(&plan).0;
        }
        moved
    }

    /// Frees what only further calls would need.
    fn close(&mut self) {
        self.used.fetch_sub(self.variety.len(), Ordering::Relaxed);
        (self.variety, self.path, self.roots, self.links, self.detours) = Default::default();
    }

    /// Makes these the contexts of `profile`, with a caveat if some were folded.
    pub fn store(self, profile: &mut Profile) {
        (profile.contexts, profile.folded_calls) = Default::default();
        self.append(profile, |_| true, |function, _| function);
    }

    /// Adds to `profile` the contexts that are `wanted` and their callers, with each function `renamed`.
    pub fn append(
        mut self,
        profile: &mut Profile,
        wanted: impl Fn(&Context) -> bool,
        mut renamed: impl FnMut(Id<Function>, &mut Profile) -> Id<Function>,
    ) {
        self.close();
        let Rows { contexts, mut folded } = self.rows;
        folded.retain(has_counts);
        let kept = kept(&contexts, &folded, wanted);
        let (mut moved, mut fold) = (vec![Id::new(0); kept.len()], None);
        for (index, context) in contexts.into_iter().enumerate().filter(|(index, _)| kept[*index]) {
            let parent = context.parent.map(|parent| moved[parent.index()]);
            let function = match context.function {
                function if function == FOLD => *fold.get_or_insert_with(|| add_fold(profile)),
                function => renamed(function, profile),
            };
            moved[index] = profile.contexts.add(Context { parent, function, ..context });
        }
        profile
            .folded_calls
            .extend(folding::merged(folded).iter().map(|call| call.moved(|id| moved[id.index()])));
    }

    fn root(&mut self, thread: Id<Thread>, function: Id<Function>) -> Id<Context> {
        *self.roots.entry((thread, function)).or_insert_with(|| {
            self.variety.push(1);
            self.used.fetch_add(1, Ordering::Relaxed);
            self.rows.contexts.add(Context::new(None, thread, function))
        })
    }

    #[cold]
    fn add_link(&mut self, thread: Id<Thread>, caller: Id<Context>, function: Id<Function>) -> Link {
        self.path.lead_to(caller, &self.rows.contexts);
        let earlier = self.path.innermost.get(&function).copied().flatten();
        let variety = self.variety[caller.index()];
        let link = match earlier.filter(|earlier| self.variety[earlier.index()] == variety) {
            Some(earlier) => self.link_to(Some(caller), earlier),
            None => {
                self.used.fetch_add(1, Ordering::Relaxed);
                self.variety.push(variety + u32::from(earlier.is_none()));
                let child = Context::new(Some(caller), thread, function);
                Link::nested(self.rows.contexts.add(child))
            }
        };
        self.links.insert((caller, function), link);
        link
    }
}

fn has_counts(call: &FoldedCall) -> bool {
    call.calls > 0 || !call.inclusive.is_zero() || !call.outermost.is_zero()
}

/// For each context, whether it is `wanted`, an end of a `folded` call, or a caller of such a one.
fn kept(contexts: &Table<Context>, folded: &[FoldedCall], wanted: impl Fn(&Context) -> bool) -> Vec<bool> {
    let mut kept: Vec<bool> = contexts.iter().map(wanted).collect();
    for call in folded {
        (kept[call.from.index()], kept[call.to.index()]) = (true, true);
    }
    for (id, context) in contexts.rows().rev() {
        if let Some(parent) = context.parent {
            kept[parent.index()] |= kept[id.index()];
        }
    }
    kept
}

/// The function of the folded contexts of `profile`, which also gets a caveat about them.
fn add_fold(profile: &mut Profile) -> Id<Function> {
    let caveat = format!(
        "There are too many call paths to keep, so the cheapest are summed by function, under {FOLDED}. Each \
         function's calls and its own and inclusive costs are exact."
    );
    if !profile.caveats.contains(&caveat) {
        profile.caveats.push(caveat);
    }
    profile.fold_function().unwrap_or_else(|| {
        let module = profile.modules.add(Module { name: FOLDED.to_owned(), ..Module::default() });
        profile.functions.add(Function::new(FOLDED.to_owned(), module, None))
    })
}

/// The trees of threads that have ended, in bounded memory.
#[derive(Debug, Default)]
pub struct Forest {
    /// The trees, in the order in which they were added.
    pub trees: Table<CallTree>,
    size: usize,
    size_when_folded: usize,
}

impl Forest {
    /// Adds a tree that takes no more calls.
    pub fn add(&mut self, mut tree: CallTree) -> Id<CallTree> {
        tree.close();
        self.size += tree.contexts().len();
        let id = self.trees.add(tree);
        if self.size > MAX_CONTEXTS.max(2 * self.size_when_folded) {
            self.fold();
        }
        id
    }

    /// Folds the largest trees to one size, so that all have half as many contexts.
    #[cold]
    fn fold(&mut self) {
        let mut trees: Vec<_> = self.trees.iter_mut().collect();
        trees.sort_by_key(|tree| tree.contexts().len());
        let (room, count) = (self.size / 2, trees.len());
        self.size = 0;
        for (done, tree) in trees.into_iter().enumerate() {
            let share = room.saturating_sub(self.size) / (count - done);
            if tree.contexts().len() > share {
                tree.fold_rows(share, []);
            }
            self.size += tree.contexts().len();
        }
        self.size_when_folded = self.size;
    }
}

/// The callers of one context. The next new context is mostly near the last, so little of it changes.
#[derive(Clone, Debug, Default)]
struct Ancestors {
    /// Each context from the root on, and the one before it of the same function.
    steps: Vec<(Id<Context>, Option<Id<Context>>)>,
    innermost: FxHashMap<Id<Function>, Option<Id<Context>>>,
}

impl Ancestors {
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
