//! Derives a sampled profile's contexts, sites and call sites from the stacks of its samples.

use crate::walk::{Visit, Walk};
use crate::{
    CPU_TIME, CallPath, CallPaths, CallSites, Context, Cost, Costs, Function, Id, Profile, RawSample, Sample,
    Site, Stack, StackFrame, Stacks, Table, Thread,
};
use rustc_hash::FxHashMap;

/// The stacks of each thread, with what was sampled in and below them.
#[derive(Default)]
struct ThreadStacks {
    index: FxHashMap<(Id<Thread>, Id<Stack>), Id<ThreadStack>>,
    rows: Table<ThreadStack>,
}

struct ThreadStack {
    parent: Option<Id<Self>>,
    thread: Id<Thread>,
    stack: Id<Stack>,
    own: Costs,
}

impl ThreadStacks {
    fn row(&mut self, stacks: &Table<Stack>, thread: Id<Thread>, stack: Id<Stack>) -> Id<ThreadStack> {
        let callers = std::iter::successors(Some(stack), |&stack| stacks[stack].parent);
        let missing: Vec<_> =
            callers.take_while(|&stack| !self.index.contains_key(&(thread, stack))).collect();
        for stack in missing.into_iter().rev() {
            let parent = stacks[stack].parent.map(|caller| self.index[&(thread, caller)]);
            let row = self.rows.add(ThreadStack { parent, thread, stack, own: Costs::default() });
            self.index.insert((thread, stack), row);
        }
        self.index[&(thread, stack)]
    }
}

impl Profile {
    /// Makes `samples` those of this profile, and derives all its contexts, sites and call sites from them. Their
    /// callers are rows of `callers`. Other fields of [`Profile::sampling`] stay as they are.
    pub fn derive_from_samples(
        &mut self,
        callers: &Table<Stack>,
        samples: impl IntoIterator<Item = RawSample>,
    ) {
        let (mut stacks, mut by_thread) = (Stacks::default(), ThreadStacks::default());
        let (mut copies, mut missing) = (FxHashMap::default(), Vec::new());
        let mut taken: Vec<Sample> = Vec::new();
        for RawSample { time_us, thread, stack: CallPath { parent, step }, weight } in samples {
            let chain = std::iter::successors(parent, |&caller| callers[caller].parent);
            missing.extend(chain.take_while(|caller| !copies.contains_key(caller)));
            for caller in missing.drain(..).rev() {
                let parent = callers[caller].parent.map(|parent| copies[&parent]);
                copies.insert(caller, stacks.child(parent, callers[caller].step));
            }
            let stack = stacks.child(parent.map(|parent| copies[&parent]), step);
            let row = by_thread.row(&stacks.rows, thread, stack);
            by_thread.rows[row].own += &weight;
            // Until the contexts are made, the row stands in for its context.
            taken.push(Sample { time_us, context: Id::new(row.index()), stack: Some(stack), weight });
        }
        let (stacks, rows) = (stacks.rows, by_thread.rows);
        drop(by_thread.index);
        let contexts = self.derive_contexts(&stacks, &rows);
        taken.iter_mut().for_each(|sample| sample.context = contexts[sample.context.index()]);
        taken.sort_by_key(|sample| sample.time_us);
        self.derive_sites(&stacks, &rows);
        let sampling = self.sampling.get_or_insert_default();
        (sampling.samples, sampling.stacks) = (taken, stacks);
    }

    /// Replaces the contexts, and gives that of each of `rows`.
    fn derive_contexts(&mut self, stacks: &Table<Stack>, rows: &[ThreadStack]) -> Vec<Id<Context>> {
        let (mut paths, mut path_of) = (CallPaths::default(), Vec::with_capacity(rows.len()));
        for row in rows {
            let parent = row.parent.map(|parent| path_of[parent.index()]);
            path_of.push(paths.child(parent, (row.thread, stacks[row.stack].step.function)));
        }
        (self.contexts, self.folded_calls) = (Context::of_paths(&paths.rows), Vec::new());
        let contexts: Vec<Id<Context>> = path_of.into_iter().map(|path| Id::new(path.index())).collect();
        rows.iter().zip(&contexts).for_each(|(row, &context)| self.contexts[context].costs += &row.own);
        contexts
    }

    fn derive_sites(&mut self, stacks: &Table<Stack>, rows: &Table<ThreadStack>) {
        for function in self.functions.iter_mut() {
            (function.sites, function.call_sites) = Default::default();
        }
        let frame = |row: Id<ThreadStack>| stacks[rows[row].stack].step;
        let mut inclusive: Vec<Costs> = rows.iter().map(|row| row.own.clone()).collect();
        for (id, row) in rows.rows().rev() {
            let StackFrame { function, position, location } = frame(id);
            if let Some(position) = position.filter(|_| !row.own.is_zero()) {
                let site = Site { position, costs: row.own.clone(), thread: Some(row.thread), location };
                self.functions[function].sites.push(site);
            }
            if let Some(parent) = row.parent {
                let costs = inclusive[id.index()].clone();
                inclusive[parent.index()] += &costs;
            }
        }
        let located = stacks.iter().map(|stack| stack.step).filter(|frame| frame.location.is_some());
        let locations: FxHashMap<_, _> =
            located.map(|it| ((it.function, it.position), it.location)).collect();
        let mut calls = CallSites::default();
        for visit in Walk::new(rows.iter().map(|row| row.parent)).visits() {
            match visit {
                Visit::Enter(row) => {
                    calls.thread = Some(rows[row].thread);
                    calls.enter(
                        rows[row].parent.and_then(|caller| frame(caller).position),
                        frame(row).function,
                        0,
                    );
                }
                Visit::Leave(row) => {
                    calls.leave(&inclusive[row.index()]);
                    // Root by root, so that the sites of thousands of threads are not held twice.
                    if rows[row].parent.is_none() {
                        for (caller, mut site) in calls.drain_rows() {
                            site.location = locations.get(&(caller, site.position)).copied().flatten();
                            self.functions[caller].call_sites.push(site);
                        }
                    }
                }
            }
        }
        self.functions.iter_mut().for_each(Function::merge_sites);
    }

    /// Gives the frames of the stacks the source positions that the sites have been given since.
    pub fn locate_stacks(&mut self) {
        for stack in self.sampling.iter_mut().flat_map(|sampling| sampling.stacks.iter_mut()) {
            let StackFrame { function, position, location } = &mut stack.step;
            *location = location.or_else(|| self.functions[*function].location_of((*position)?));
        }
    }

    /// Whether every sample has its stack, so that sites can be derived again from any part of them.
    pub fn has_stacks(&self) -> bool {
        self.sampling.as_ref().is_some_and(|sampling| {
            !sampling.stacks.is_empty() && sampling.samples.iter().all(|sample| sample.stack.is_some())
        })
    }

    /// Takes the samples out, as [`Self::derive_from_samples`] takes them in. Those without a stack are dropped.
    pub(crate) fn take_samples(&mut self) -> (Table<Stack>, Vec<RawSample>) {
        let Some(sampling) = &mut self.sampling else { return Default::default() };
        let stacks = std::mem::take(&mut sampling.stacks);
        let samples = sampling.samples.drain(..).filter_map(|Sample { time_us, context, stack, weight }| {
            Some(RawSample { time_us, thread: self.contexts[context].thread, stack: stacks[stack?], weight })
        });
        let samples = samples.collect();
        (stacks, samples)
    }

    /// How many samples stand behind `cost`.
    pub fn count_samples(&self, cost: Id<Cost>) -> u64 {
        match &self.sampling {
            Some(sampling) if self.costs[cost] != Cost::samples() => {
                sampling.samples.iter().filter(|sample| sample.weight[cost] > 0).count() as u64
            }
            // pprof keeps the number of samples beside the time that they stand for.
            None if self.costs[cost].name == CPU_TIME && self.run.import.is_some() => {
                self.total_of(&Cost::samples()).unwrap_or_else(|| self.sums_of(cost).total())
            }
            _ => self.sums_of(cost).total(),
        }
    }
}
