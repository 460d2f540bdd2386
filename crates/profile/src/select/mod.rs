//! Narrows a profile to some of its threads, code or time.

mod folded;
mod time;

use crate::{CUT_STACK, Context, FoldedCall, Function, Id, Kind, Module, Profile, Table, Thread};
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
            let before = self.own_costs();
            self.select_time(time.clone())?;
            self.drop_changed_sites(&before);
        }
        if selection.modules.is_some() || selection.functions.is_some() {
            let before = self.own_costs();
            self.select_code(selection);
            self.drop_changed_sites(&before);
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
        let before = self.own_costs();
        let contexts: Vec<bool> = self.contexts.iter().map(|context| kept[context.thread.index()]).collect();
        self.retain_contexts(&contexts);
        let threads = retain(&mut self.threads, kept);
        let renumber = |thread: &mut Id<Thread>| threads[thread.index()].map(|new| *thread = new).is_some();
        self.contexts.iter_mut().for_each(|context| _ = renumber(&mut context.thread));

        let (after, owners) = (self.own_costs(), self.threads.iter().map(|thread| thread.process).collect());
        for ((function, before), after) in self.functions.iter_mut().zip(before).zip(after) {
            function
                .sites
                .retain_mut(|site| site.thread.as_mut().map_or(before == after || site.cost == 0, renumber));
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
        let costs = self.inclusive_costs();
        let mut inside: Vec<bool> = Vec::with_capacity(self.contexts.len());
        let mut kept = Vec::with_capacity(self.contexts.len());
        for context in self.contexts.iter_mut() {
            let function = context.function.index();
            let is_inside = chosen[function] || context.parent.is_some_and(|parent| inside[parent.index()]);
            inside.push(is_inside);
            kept.push(is_inside && in_module[function]);
            if !(is_inside && in_module[function]) {
                (context.cost, context.calls) = (0, 0);
            }
        }
        if in_module.contains(&false) {
            self.select_folded_calls_by_module(&mut kept);
        } else {
            self.select_folded_calls(&inside, &mut kept, &costs);
        }
        if let Some(sampling) = &mut self.sampling {
            sampling.samples.retain(|sample| self.contexts[sample.context].cost > 0);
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
            |call: &FoldedCall| Some(FoldedCall { from: new(call.from)?, to: new(call.to)?, ..*call });
        self.folded_calls = self.folded_calls.iter().filter_map(folded).collect();
        if let Some(sampling) = &mut self.sampling {
            sampling.samples.retain_mut(|sample| new(sample.context).map(|id| sample.context = id).is_some());
        }
    }

    /// A site knows neither its callers nor its time, so it holds only while its function's cost is whole.
    fn drop_changed_sites(&mut self, before: &[u64]) {
        let after = self.own_costs();
        for ((function, before), after) in self.functions.iter_mut().zip(before).zip(after) {
            if *before != after {
                function.sites.retain(|site| site.cost == 0);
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
        let counted = sampling.samples.iter().filter(|sample| whole[sample.context.index()]).count();
        sampling.complete_stacks = sampling.complete_stacks.min(counted as u64);
    }
}
