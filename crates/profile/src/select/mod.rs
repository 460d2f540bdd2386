//! Narrows a profile to some of its threads, code or time.

mod folded;
mod time;

use crate::totals::inclusive_costs;
use crate::{CUT_STACK, Context, Costs, FoldedCall, Function, Id, Kind, Module, Profile, Table, Thread};
use std::ops::Range;

/// The part of a profile to keep. What is `None` is not narrowed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    /// These threads.
    pub threads: Option<Vec<Id<Thread>>>,
    /// The cost of these modules' own code.
    pub modules: Option<Vec<Id<Module>>>,
    /// The cost of these functions with their callees.
    pub functions: Option<Vec<Id<Function>>>,
    /// This stretch, in nanoseconds since the measurement began.
    pub time: Option<Range<u64>>,
}

/// Why a stretch of time cannot be selected.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum SelectError {
    /// The profile holds only totals.
    #[error("this result of `{0}` holds no costs over time; leave out --from and --to")]
    Timeless(Kind),
    /// The stretch lies outside the measurement, whose extent in nanoseconds this is.
    #[error("nothing was measured in that stretch; the capture covers {:?} to {:?}", time::span(.0.start), time::span(.0.end))]
    Outside(Range<u64>),
}

/// For each row of `table`, whether `ids` names it. `None` names all.
fn marks<T>(table: &Table<T>, ids: Option<&Vec<Id<T>>>) -> Vec<bool> {
    let mut marks = vec![ids.is_none(); table.len()];
    ids.into_iter().flatten().for_each(|id| marks[id.index()] = true);
    marks
}

/// Removes the rows that are not `kept`, and gives the new id of each old row.
fn retain<T: Clone>(table: &mut Table<T>, kept: &[bool]) -> Vec<Option<Id<T>>> {
    let old = std::mem::take(table);
    old.iter().zip(kept).map(|(row, kept)| kept.then(|| table.add(row.clone()))).collect()
}

/// A function's costs, which tell whether a selection has left it whole. Recursion adds more than once.
#[derive(Clone, Default, PartialEq)]
struct Spent {
    own: Costs,
    inclusive: Costs,
}

impl Profile {
    /// Keeps only what `selection` names. Callers of the selected code stay, at no cost, and the ids of
    /// functions and modules do not change.
    ///
    /// # Errors
    /// The profile lacks the stretch of time.
    pub fn select(&mut self, selection: &Selection) -> Result<(), SelectError> {
        let threads = marks(&self.threads, selection.threads.as_ref());
        if threads.contains(&false) {
            self.select_threads(&threads);
            if self.run.kind == Kind::Trace {
                self.derive_durations();
            }
        }
        if let Some(time) = &selection.time {
            let before = self.function_costs();
            self.select_time(time.clone())?;
            // The timeline has given the call sites of that stretch.
            self.narrow_sites(&before, self.timeline.is_some());
        }
        if selection.modules.is_some() || selection.functions.is_some() {
            let before = self.function_costs();
            self.select_code(selection);
            self.narrow_sites(&before, false);
        }
        self.recount_complete_stacks();
        if self.decoding.is_some() && *selection != Selection::default() {
            self.caveats.push(
                "The counts of call and return instructions, and the errors, are those of the whole trace."
                    .into(),
            );
        }
        if let Some(exact) = &mut self.exact {
            exact.repeats.clear();
        }
        Ok(())
    }

    fn select_threads(&mut self, kept: &[bool]) {
        let before = self.function_costs();
        let contexts: Vec<bool> = self.contexts.iter().map(|context| kept[context.thread.index()]).collect();
        self.retain_contexts(&contexts);
        let threads = retain(&mut self.threads, kept);
        let renumber = |thread: &mut Id<Thread>| threads[thread.index()].map(|new| *thread = new).is_some();
        self.contexts.iter_mut().for_each(|context| _ = renumber(&mut context.thread));

        let (after, owners) =
            (self.function_costs(), self.threads.iter().map(|thread| thread.process).collect());
        for ((function, before), after) in self.functions.iter_mut().zip(before).zip(after) {
            function.sites.retain_mut(|site| {
                site.thread.as_mut().map_or(before.own == after.own || site.costs.is_zero(), renumber)
            });
            function.call_sites.retain_mut(|site| site.thread.as_mut().map_or(before == after, renumber));
        }
        let owners = marks(&self.processes, Some(&owners));
        let processes = retain(&mut self.processes, &owners);
        for thread in self.threads.iter_mut() {
            thread.process = processes[thread.process.index()].unwrap_or(thread.process);
        }
        if let Some(sampling) = &mut self.sampling {
            sampling.threads.retain_mut(|activity| renumber(&mut activity.thread));
            sampling.cpu_ns = sampling.threads.iter().map(|activity| activity.cpu_ns()).sum();
            sampling.gauges.retain(|gauge| self.processes.iter().any(|process| process.pid == gauge.pid));
        }
        if let Some(timeline) = &mut self.timeline {
            timeline.tracks.retain_mut(|track| renumber(&mut track.thread));
        }
    }

    fn select_code(&mut self, selection: &Selection) {
        let chosen = marks(&self.functions, selection.functions.as_ref());
        let modules = marks(&self.modules, selection.modules.as_ref());
        let in_module: Vec<bool> =
            self.functions.iter().map(|function| modules[function.module.index()]).collect();
        let costs = inclusive_costs(&self.contexts);
        let mut inside: Vec<bool> = Vec::with_capacity(self.contexts.len());
        let mut kept = Vec::with_capacity(self.contexts.len());
        for context in self.contexts.iter_mut() {
            let function = context.function.index();
            let is_inside = chosen[function] || context.parent.is_some_and(|parent| inside[parent.index()]);
            inside.push(is_inside);
            kept.push(is_inside && in_module[function]);
            if !(is_inside && in_module[function]) {
                (context.costs, context.calls) = Default::default();
            }
        }
        if in_module.contains(&false) {
            self.select_folded_calls_by_module(&mut kept);
        } else {
            self.select_folded_calls(&inside, &mut kept, &costs);
        }
        if let Some(sampling) = &mut self.sampling {
            sampling.samples.retain(|sample| !self.contexts[sample.context].costs.is_zero());
        }
        self.retain_with_callers(kept);
        self.select_calls(&chosen, &in_module);
    }

    /// Narrows the timeline. Both lists have an entry for each function.
    fn select_calls(&mut self, chosen: &[bool], in_module: &[bool]) {
        let Some(timeline) = &mut self.timeline else { return };
        for track in &mut timeline.tracks {
            *track = track.only(|function| chosen[function.index()], |function| in_module[function.index()]);
        }
        let before = std::mem::take(&mut timeline.durations);
        if !before.is_empty() {
            self.derive_durations();
        }
        // A chosen function keeps all its calls, and only the whole timeline knew their callers.
        let after = self.timeline.iter_mut().flat_map(|timeline| &mut timeline.durations);
        for (function, (after, before)) in after.zip(before).enumerate() {
            if chosen[function] && in_module[function] {
                *after = before;
            }
        }
    }

    fn retain_with_callers(&mut self, mut kept: Vec<bool>) {
        for (id, context) in self.contexts.rows().rev() {
            if let Some(parent) = context.parent {
                kept[parent.index()] |= kept[id.index()];
            }
        }
        self.retain_contexts(&kept);
    }

    /// The parent of a `kept` context must be kept too.
    fn retain_contexts(&mut self, kept: &[bool]) {
        let ids = retain(&mut self.contexts, kept);
        let new = |id: Id<Context>| ids[id.index()];
        self.contexts.iter_mut().for_each(|context| context.parent = context.parent.and_then(new));
        let folded =
            |call: &FoldedCall| Some(FoldedCall { from: new(call.from)?, to: new(call.to)?, ..call.clone() });
        self.folded_calls = self.folded_calls.iter().filter_map(folded).collect();
        if let Some(sampling) = &mut self.sampling {
            sampling.samples.retain_mut(|sample| new(sample.context).map(|id| sample.context = id).is_some());
        }
    }

    /// What each function spent in all its contexts.
    fn function_costs(&self) -> Vec<Spent> {
        let mut spent = vec![Spent::default(); self.functions.len()];
        for (context, inclusive) in self.contexts.iter().zip(inclusive_costs(&self.contexts)) {
            spent[context.function.index()].own += &context.costs;
            spent[context.function.index()].inclusive += &inclusive;
        }
        for call in &self.folded_calls {
            spent[self.contexts[call.from].function.index()].inclusive += &call.inclusive;
        }
        spent
    }

    /// Fits sites and call sites to the contexts that are left. They know neither their callers nor their time, so
    /// unless the samples' stacks tell, they hold only while their function has all that it had `before`.
    fn narrow_sites(&mut self, before: &[Spent], call_sites_hold: bool) {
        if self.has_stacks() {
            let (stacks, samples) = self.take_samples();
            return self.derive_from_samples(&stacks, samples);
        }
        let after = self.function_costs();
        for ((function, before), after) in self.functions.iter_mut().zip(before).zip(after) {
            if before.own != after.own {
                function.sites.retain(|site| site.costs.is_zero());
            }
            if *before != after && !call_sites_hold {
                function.drop_call_sites();
            }
        }
    }

    fn recount_complete_stacks(&mut self) {
        let Some(sampling) = &mut self.sampling else { return };
        let mut whole: Vec<bool> = Vec::with_capacity(self.contexts.len());
        for context in self.contexts.iter() {
            let is_root = || self.functions[context.function].name != CUT_STACK;
            whole.push(context.parent.map_or_else(is_root, |parent| whole[parent.index()]));
        }
        let counted = sampling
            .samples
            .iter()
            .filter(|it| it.weight.default_cost() > 0 && whole[it.context.index()])
            .count();
        sampling.complete_stacks = sampling.complete_stacks.min(counted as u64);
    }
}
