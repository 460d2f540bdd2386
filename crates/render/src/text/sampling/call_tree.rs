//! A short call tree: the application's frames, what each calls, and no boilerplate.

use crate::rank::largest;
use crate::term::{Page, share, shorten};
use crate::text::blame::NAME_WIDTH;
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use whycpu_profile::{CallPath, CallPaths, Function, Id, KERNEL_MODULE, Ownership, Profile, Thread};

/// A branch with less than one part in so many of its tree's cost is left out.
const SMALLEST_PART: u64 = 25;
/// A longer run of frames that are not the application's keeps so many at its start and at its end.
const RUN_ENDS: (usize, usize) = (3, 4);
/// How far up a stack recursion is looked for, which bounds the work on a deep one.
const LONGEST_CYCLE: usize = 32;
/// The C library's way to the first function of a thread.
const STARTERS: [&str; 8] = [
    "_start",
    "__libc_start_main",
    "__libc_start_call_main",
    "clone",
    "__clone",
    "clone3",
    "__clone3",
    "start_thread",
];

/// A function, or `None` for all of the kernel.
type Step = Option<Id<Function>>;
type Branch = Id<CallPath<Step>>;

/// The stacks of a profile, each cut down to the frames that tell something.
pub(crate) struct ShortStacks<'a> {
    profile: Cow<'a, Profile>,
    branches: CallPaths<Step>,
    /// By branch, whether its last frame is the application's.
    is_application: Vec<bool>,
    /// By thread, the cost that ends in each branch.
    costs: Vec<FxHashMap<Branch, u64>>,
}

/// How far a stack has been cut down.
#[derive(Clone, Copy, Default)]
struct Progress {
    branch: Option<Branch>,
    /// Whether the application has a frame on it. From there on, of a library's frames only the first is kept.
    has_application: bool,
    /// The library's frame that the stack ends with, which a call into the kernel brings back.
    last: Option<Id<Function>>,
}

/// One line of a tree.
struct Line {
    depth: usize,
    cost: u64,
    steps: Vec<Branch>,
}

impl<'a> ShortStacks<'a> {
    pub fn of(whole: &'a Profile) -> Self {
        let profile = whole.with_inlined_application(whole.total_cost().div_ceil(SMALLEST_PART).max(1));
        let (ownership, mut branches) = (Ownership::of(&profile), CallPaths::default());
        let mut costs = vec![FxHashMap::default(); profile.threads.len()];
        let mut progress: Vec<Progress> = Vec::with_capacity(profile.contexts.len());
        for context in profile.contexts.iter() {
            let above = context.parent.map(|parent| progress[parent.index()]).unwrap_or_default();
            let here = above.after(context.function, &profile, &ownership, &mut branches);
            progress.push(here);
            if let (Some(branch), cost @ 1..) = (here.branch, context.costs[profile.shown()]) {
                *costs[context.thread.index()].entry(branch).or_default() += cost;
            }
        }
        let is_application =
            branches.rows.iter().map(|it| it.step.is_some_and(|it| ownership.is_application(it)));
        Self { is_application: is_application.collect(), branches, costs, profile }
    }

    /// The cost of `thread`.
    pub fn cost_of(&self, thread: Id<Thread>) -> u64 {
        self.costs[thread.index()].values().sum()
    }

    /// The application's innermost function where `thread` spent most, or else the innermost of any.
    pub fn hottest_function(&self, thread: Id<Thread>) -> Option<Id<Function>> {
        let innermost = |&branch: &Branch| {
            let mut chain = std::iter::successors(Some(branch), |&it| self.branches.rows[it].parent);
            let own = chain.clone().find(|it| self.is_application[it.index()]);
            own.and_then(|it| self.branches.rows[it].step)
                .or_else(|| chain.find_map(|it| self.branches.rows[it].step))
        };
        let costs =
            self.costs[thread.index()].iter().filter_map(|(branch, &cost)| Some((innermost(branch)?, cost)));
        crate::rank::ranked(costs, 1).pop().map(|(function, _)| function)
    }

    /// The name of a function that [`Self::hottest_function`] gave.
    pub fn name(&self, function: Id<Function>) -> &str {
        &self.profile.functions[function].name
    }

    /// Writes the tree of `threads`, in at most `rows` branches.
    pub fn write(&self, page: &mut Page, threads: impl IntoIterator<Item = Id<Thread>>, rows: usize) {
        let mut costs = vec![0; self.branches.rows.len()];
        for (branch, cost) in threads.into_iter().flat_map(|thread| &self.costs[thread.index()]) {
            costs[branch.index()] += cost;
        }
        let total: u64 = costs.iter().sum();
        let mut children: FxHashMap<Option<Branch>, Vec<Branch>> = FxHashMap::default();
        for (id, branch) in self.branches.rows.rows().rev() {
            let cost = costs[id.index()];
            branch.parent.into_iter().for_each(|parent| costs[parent.index()] += cost);
            if cost > total / SMALLEST_PART {
                children.entry(branch.parent).or_default().push(id);
            }
        }
        children.values_mut().for_each(|children| children.sort_by_key(|child| costs[child.index()]));
        let mut pending: Vec<_> =
            children.remove(&None).into_iter().flatten().map(|root| (0, root)).collect();
        let mut lines = Vec::new();
        while let Some((depth, first)) = pending.pop() {
            let (cost, mut steps) = (costs[first.index()], vec![first]);
            let mut below = children.remove(&Some(first)).unwrap_or_default();
            // A callee that has nearly all of the line's cost joins the line.
            while let Some(&only) =
                below.last().filter(|it| below.len() == 1 && costs[it.index()] >= cost - cost / 10)
            {
                steps.push(only);
                below = children.remove(&Some(only)).unwrap_or_default();
            }
            pending.extend(below.into_iter().map(|child| (depth + 1, child)));
            lines.push(Line { depth, cost, steps });
        }
        // A line costs no more than the one it hangs from, and comes after it. So the dearest ones are a tree too.
        let mut kept = largest(lines.into_iter().enumerate(), rows, |(_, line)| line.cost);
        kept.sort_by_key(|&(order, _)| order);
        for (_, Line { depth, cost, steps }) in kept {
            let lead = format!("  {:>6}  {}", share(cost, total), "  ".repeat(depth.min(12)));
            page.branch(&lead, &self.text_of(&steps));
        }
    }

    /// Such as `main > parse > read`. The application's frames are never left out.
    fn text_of(&self, steps: &[Branch]) -> String {
        let name = |branch: &Branch| match self.branches.rows[*branch].step {
            Some(function) => shorten(&self.profile.functions[function].label(), NAME_WIDTH).into_owned(),
            None => KERNEL_MODULE.to_owned(),
        };
        let runs = steps.chunk_by(|a, b| !self.is_application[a.index()] && !self.is_application[b.index()]);
        let runs = runs.flat_map(|run| {
            let mut names: Vec<String> = run.iter().map(name).collect();
            if let Some(hidden @ 2..) = names.len().checked_sub(RUN_ENDS.0 + RUN_ENDS.1) {
                names.splice(RUN_ENDS.0..RUN_ENDS.0 + hidden, [format!("({hidden} more)")]);
            }
            names
        });
        runs.collect::<Vec<_>>().join(" > ")
    }
}

impl Progress {
    fn after(
        self,
        function: Id<Function>,
        profile: &Profile,
        ownership: &Ownership,
        branches: &mut CallPaths<Step>,
    ) -> Self {
        let mut enter = |parent: Option<Branch>, step: Step| {
            let callers = std::iter::successors(parent, |&branch| branches.rows[branch].parent);
            let earlier = callers.take(LONGEST_CYCLE).find(|&branch| branches.rows[branch].step == step);
            Some(earlier.unwrap_or_else(|| branches.child(parent, step)))
        };
        if ownership.is_application(function) {
            let branch = enter(self.branch.filter(|_| self.has_application), Some(function));
            return Self { branch, has_application: true, last: None };
        }
        if profile.is_in_kernel(function) {
            let caller = self.last.map_or(self.branch, |last| enter(self.branch, Some(last)));
            return Self { branch: enter(caller, None), last: None, ..self };
        }
        let is_starter = || self.branch.is_none() && STARTERS.contains(&&*profile.functions[function].name);
        if self.has_application && self.last.is_some() || is_starter() {
            return Self { last: self.last.and(Some(function)), ..self };
        }
        Self { branch: enter(self.branch, Some(function)), last: Some(function), ..self }
    }
}
