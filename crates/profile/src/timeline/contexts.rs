//! Derives from a timeline what the views need of it: calling contexts, durations and call sites.

use super::{Event, Moment, Track, calls::UnpausedClock, durations};
use crate::{CallSites, CallTree, Context, Cost, CostTable, Function, Id, Position, Profile, Site, Table};
use std::thread;

/// For fewer bytes of events, a second thread costs more than it saves.
const WORTH_A_THREAD: usize = 200_000;

impl Profile {
    /// Replaces the calling contexts, the durations and the breakdowns by those of the timeline. A context costs the time spent
    /// in the function itself, system calls and time off the CPU included, whycpu's pauses and gaps left out.
    ///
    /// Each function's entry becomes a site, so that it can be given a source line.
    pub fn derive_contexts_from_timeline(&mut self) {
        let mut derived = Derived::default();
        let tally = || {
            let durations = durations::tally(self.tracks(), self.functions.len());
            (self.break_down(&durations), durations)
        };
        let (breakdowns, durations) = thread::scope(|scope| {
            let is_long = self.tracks().map(Track::packed_len).sum::<usize>() > WORTH_A_THREAD;
            let tallier = is_long.then(|| thread::Builder::new().spawn_scoped(scope, tally).ok()).flatten();
            for track in self.tracks() {
                let mut clock = UnpausedClock::new(track);
                derived.add(&self.functions, track, |at| clock.at(at.time));
            }
            tallier.and_then(|tallier| tallier.join().ok()).unwrap_or_else(tally)
        });
        self.costs = CostTable::new(Cost::wall_time());
        derived.store(self);
        if let Some(timeline) = &mut self.timeline {
            (timeline.durations, timeline.breakdowns) = (durations, breakdowns);
            timeline.durations.resize_with(self.functions.len(), Default::default);
        }
        let mut has_run = vec![false; self.functions.len()];
        self.contexts.iter().for_each(|context| has_run[context.function.index()] = true);
        for (function, _) in self.functions.iter_mut().zip(has_run).filter(|(_, has_run)| *has_run) {
            function.sites.extend(function.address.map(|entry| Site::at(entry, 0)));
            function.merge_sites();
        }
    }

    /// Replaces the calling contexts and call sites alone. Each costs the instructions between the events.
    pub(crate) fn derive_instruction_contexts(&mut self) {
        let mut derived = Derived::default();
        self.tracks().for_each(|track| derived.add(&self.functions, track, |at| at.instructions));
        derived.store(self);
    }

    /// Works the durations alone out from the events.
    pub(crate) fn derive_durations(&mut self) {
        if let Some(timeline) = &mut self.timeline {
            timeline.durations = durations::tally(timeline.tracks.iter(), self.functions.len());
        }
    }
}

#[derive(Default)]
struct Derived {
    tree: CallTree,
    sites: CallSites,
    /// The open calls, each with what had been charged when it began.
    stack: Vec<(Id<Context>, u64)>,
    charged: u64,
}

impl Derived {
    fn add(&mut self, functions: &Table<Function>, track: &Track, mut meter: impl FnMut(Moment) -> u64) {
        self.sites.thread = Some(track.thread);
        let mut charged_until = 0;
        for (at, event) in track.events() {
            let now = meter(at);
            if event != Event::Gap {
                self.charge(now - charged_until);
            }
            charged_until = now;
            match event {
                Event::Enter { function, site, .. } => self.enter(functions, track, function, site, 1),
                Event::Inside(function) => self.enter(functions, track, function, None, 0),
                Event::Leave => self.leave(),
                Event::Gap => self.leave_all(),
            }
        }
        self.charge(meter(track.end.into()).saturating_sub(charged_until));
        self.leave_all();
    }

    #[inline]
    fn charge(&mut self, cost: u64) {
        if let Some(&(running, _)) = self.stack.last() {
            self.tree.charge(running, cost);
            self.charged = self.charged.wrapping_add(cost);
        }
    }

    #[inline(always)]
    fn enter(
        &mut self,
        functions: &Table<Function>,
        track: &Track,
        callee: Id<Function>,
        site: Option<u32>,
        calls: u64,
    ) {
        let caller = self.stack.last().map(|&(context, _)| context);
        let entry = caller.and_then(|caller| functions[self.tree.contexts()[caller].function].address);
        self.sites.enter(
            entry.zip(site).map(|(entry, offset)| Position::at(entry + offset.into())),
            callee,
            calls,
        );
        self.stack.push((self.tree.enter(track.thread, caller, callee, calls), self.charged));
    }

    #[inline(always)]
    fn leave(&mut self) {
        let Some((_, before)) = self.stack.pop() else { return };
        self.sites.leave(&self.charged.wrapping_sub(before).into());
        if self.tree.is_crowded() {
            let moved = self.tree.fold(self.stack.iter().map(|&(context, _)| context));
            self.stack.iter_mut().for_each(|(context, _)| *context = moved[context.index()]);
        }
    }

    fn leave_all(&mut self) {
        while !self.stack.is_empty() {
            self.leave();
        }
    }

    /// Replaces the contexts and call sites of `profile`. A call keeps the source position that it had there.
    fn store(self, profile: &mut Profile) {
        self.tree.store(profile);
        let mut rows = self.sites.into_rows();
        for (caller, site) in &mut rows {
            site.location =
                site.position.and_then(|position| profile.functions[*caller].location_of(position));
        }
        profile.functions.iter_mut().for_each(|function| function.call_sites.clear());
        rows.into_iter().for_each(|(caller, site)| profile.functions[caller].call_sites.push(site));
        profile.functions.iter_mut().for_each(Function::merge_sites);
    }
}
