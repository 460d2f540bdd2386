//! All that is counted for one thread.

use crate::accounting::calls::{CallTracker, Toggles};
use crate::accounting::costs::{
    ALLOCATOR_ENTRY, Amounts, CostEvent, CostKind, Counts, Requests, add, simulated_costs,
};
use crate::accounting::markers::{
    Marker, Notice, Overlap, Overlaps, Progress, RegionTotals, Regions, Scope, Switches,
};
use crate::accounting::record::Pause;
use crate::api::PathObserver;
use crate::code::{CodeInfo, RoutineId};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;
use whycpu_address::{LinkAddress, RunAddress};
use whycpu_linux::machine::ticks;
use whycpu_profile::{CallTree, Context, Id, Process, REP_BYTES_PER_CYCLE, Site, Thread};
use whycpu_simulator::{EventCounts, Simulator};

/// One thread's counts.
pub struct ThreadProfiler {
    pub process: Id<Process>,
    /// The parent of its process, if this is the first thread of that.
    parent: Option<Id<Process>>,
    started: Instant,
    pub calls: CallTracker,
    /// Follows each counted instruction, where that was asked for.
    pub path: Option<Box<dyn PathObserver>>,
    /// Its caches and branch predictor, where those are simulated. They run on while it is not counting.
    pub simulator: Option<Box<Simulator>>,
    /// `None` for a thread that is never counted.
    switches: Option<Switches>,
    /// What it has counted since the last dump, apart from the contexts.
    pub recent: Counts,
    /// What it had counted up to the last dump. A zeroing marker leaves this alone.
    dumped: Counts,
    /// The same with its contexts, where each dump is a part of its own.
    pieces: Vec<DumpedPiece>,
    progress: Progress,
    /// What was counted up to the last dump or zeroing.
    costs_dumped: Amounts,
    /// By instruction, the events that are not in `recent` yet.
    events: FxHashMap<(RoutineId, LinkAddress), EventTotals>,
    regions: Regions,
    overlaps: Overlaps,
    /// The other threads' markers, to be applied as soon as its own counts are up to date.
    pub notices: Vec<Notice>,
    /// Whether its process has ever had another thread.
    pub is_multithreaded: bool,
    /// Whether it was killed while it ran, with no last stop at which to read its open calls.
    pub has_vanished: bool,
    met_marker: bool,
}

/// What the events of one instruction add up to.
#[derive(Default)]
struct EventTotals {
    costs: Amounts,
    rep_iterations: u64,
}

/// What a thread counted for one dump.
pub struct DumpedPiece {
    /// The index of the dump in its process.
    pub part: usize,
    pub tree: CallTree,
    pub counts: Counts,
}

/// The counts of a thread that has ended.
pub struct FinishedThread {
    pub thread: Id<Thread>,
    pub pieces: Vec<DumpedPiece>,
    pub process: Id<Process>,
    pub parent: Option<Id<Process>>,
    pub life: Range<Instant>,
    pub tree: CallTree,
    /// What it counted up to the last dump. `recent` has the rest.
    pub dumped: Counts,
    pub recent: Counts,
    pub recent_costs: Amounts,
    pub regions: Vec<(Arc<str>, RegionTotals)>,
    pub overlaps: Vec<(Scope, Overlap)>,
    pub progress: Progress,
    pub met_marker: bool,
    pub has_vanished: bool,
}

impl ThreadProfiler {
    pub fn new(process: Id<Process>, thread: Id<Thread>, tree: CallTree, switches: Option<Switches>) -> Self {
        Self {
            process,
            parent: None,
            started: Instant::now(),
            calls: CallTracker::new(thread, tree, switches.is_some_and(|switches| switches.are_on(false))),
            switches,
            path: None,
            simulator: None,
            recent: Counts::default(),
            dumped: Counts::default(),
            pieces: Vec::new(),
            progress: Progress::default(),
            costs_dumped: Amounts::default(),
            events: FxHashMap::default(),
            regions: Regions::default(),
            overlaps: Overlaps::default(),
            notices: Vec::new(),
            is_multithreaded: false,
            has_vanished: false,
            met_marker: false,
        }
    }

    /// Takes over the switches and regions of the thread that started this one, and a new process also its open calls.
    pub fn inherit(&mut self, starter: &mut ThreadProfiler) {
        let is_same_process = self.process == starter.process;
        if is_same_process {
            (self.is_multithreaded, starter.is_multithreaded) = (true, true);
            (self.overlaps, self.notices) = (starter.overlaps.for_new_thread(), starter.notices.clone());
        } else {
            self.parent = Some(starter.process);
            self.calls.replace_stack(&starter.calls.frames());
            self.calls.script_state = starter.calls.script_state;
        }
        if let (Some(own), Some(switches)) = (&mut self.switches, starter.switches) {
            *own = if is_same_process { switches.for_new_thread() } else { switches };
            self.regions = starter.regions.for_child(starter.calls.thread, !is_same_process);
            self.follow_switches();
        }
    }

    /// Adds to the running function's cost, and tells whether that counts.
    #[inline(always)]
    pub fn charge(&mut self, instructions: u64) -> bool {
        let counts = self.calls.is_counting();
        if counts {
            self.charge_context(self.calls.now().context(), CostKind::Instructions, instructions);
            self.calls.charge_call_sites(CostKind::Instructions, instructions);
        } else {
            self.skip(instructions);
        }
        counts
    }

    /// Notes instructions that ran and do not count.
    #[inline]
    pub fn skip(&mut self, instructions: u64) {
        add(&mut self.progress.uncounted, instructions);
    }

    /// Adds to the own costs of `context`, whether or not the thread is switched on.
    #[inline]
    pub fn charge_context(&mut self, context: Option<Id<Context>>, kind: CostKind, amount: u64) {
        self.calls.charge_context(context, kind, amount);
        self.progress.counted.add(kind, amount);
    }

    /// In a trace, notes that whycpu holds the thread from now on, or no longer.
    pub fn hold(&mut self, is_held: bool) {
        match &mut self.calls.recorder {
            Some(recorder) if is_held => recorder.pause(ticks(), Pause::Other, 0),
            Some(recorder) => recorder.resume(ticks()),
            None => {}
        }
    }

    /// Counts one execution of the instruction at `address`, and tells whether that counts.
    pub fn count_instruction(&mut self, info: &CodeInfo, address: RunAddress) -> bool {
        let counts = info.counted && self.charge(1);
        if counts {
            self.recent.add_sites(info.routine, [self.site(info.linked(address), 1)]);
        }
        counts
    }

    /// This thread's executions of the instruction at a link-time `address`.
    #[inline]
    pub fn site(&self, address: LinkAddress, cost: u64) -> Site {
        Site { thread: Some(self.calls.thread), ..Site::at(address, cost) }
    }

    /// Counts an `event` of the instruction at `address` in the running function, if the thread is counting.
    pub fn count_event(&mut self, routine: RoutineId, address: LinkAddress, event: CostEvent) {
        if self.calls.is_counting() {
            let costs = self.count_event_in(self.calls.now().context(), routine, address, event);
            self.calls.charge_all_to_call_sites(&costs);
        }
    }

    /// Counts a request for `bytes` to the allocator that has just been entered, unless another allocator has made it.
    pub fn count_request(&mut self, bytes: u64) {
        let now = self.calls.now();
        if now.allocators() == 1 {
            for event in (Requests { count: 1, bytes }).events() {
                self.count_event(now.routine(), ALLOCATOR_ENTRY, event);
            }
        }
    }

    /// Counts an `event` for `context` and for its instruction. Gives the costs that are due to the open call sites.
    pub fn count_event_in(
        &mut self,
        context: Option<Id<Context>>,
        routine: RoutineId,
        address: LinkAddress,
        event: CostEvent,
    ) -> Amounts {
        // Rounding the running sum gives the same cycles however a `rep` instruction's iterations are reported.
        let rep_cycles = |progress: &Progress| progress.counted[CostKind::RepBytes] / REP_BYTES_PER_CYCLE;
        let ((kind, amount), cycles_before) = (event.cost(), rep_cycles(&self.progress));
        self.charge_context(context, kind, amount);
        let cycles = rep_cycles(&self.progress).wrapping_sub(cycles_before);
        self.charge_context(context, CostKind::EstimatedCycles, cycles);
        let mut costs = Amounts::default();
        costs.add(kind, amount);
        costs.add(CostKind::EstimatedCycles, cycles);
        let totals = self.events.entry((routine, address)).or_default();
        totals.costs += &costs;
        match event {
            CostEvent::SystemCall(number) => {
                // Beyond this, no kernel has a call, and the table would grow with every wrong number.
                let number = number.clamp(-1, 4095);
                *self.recent.system_calls.entry(number).or_default() += 1;
                self.calls.recorder.iter_mut().for_each(|recorder| recorder.system_call(number));
            }
            CostEvent::Repeat { iterations, .. } => add(&mut totals.rep_iterations, iterations),
            CostEvent::Allocations(_) | CostEvent::AllocatedBytes(_) => {}
        }
        costs
    }

    /// Counts the simulated `events` of the instruction at `address` in the running function, if the thread is counting.
    pub fn count_simulated(&mut self, routine: RoutineId, address: LinkAddress, events: &EventCounts) {
        if self.calls.is_counting() && !events.is_zero() {
            self.charge_simulated(events);
            self.count_simulated_at(routine, address, events);
        }
    }

    /// Adds simulated `events` to the instruction at `address` alone.
    pub fn count_simulated_at(&mut self, routine: RoutineId, address: LinkAddress, events: &EventCounts) {
        self.events.entry((routine, address)).or_default().costs.add_simulated(events);
    }

    /// Adds simulated `events` to the running function and the open call sites, if the thread is counting.
    pub fn charge_simulated(&mut self, events: &EventCounts) {
        if self.calls.is_counting() {
            self.charge_simulated_to(self.calls.now().context(), events);
            self.calls.open_call_sites(0).into_iter().for_each(|open| open.add_simulated(events));
        }
    }

    /// Adds simulated `events` to the own costs of `context`, whether or not the thread is switched on.
    pub fn charge_simulated_to(&mut self, context: Option<Id<Context>>, events: &EventCounts) {
        context
            .into_iter()
            .for_each(|context| self.calls.tree.costs_mut(context).add_all(simulated_costs(events)));
        self.progress.counted.add_simulated(events);
    }

    /// Takes all that was counted since the last dump, apart from the contexts.
    fn take_recent(&mut self) -> Counts {
        let mut recent = std::mem::take(&mut self.recent);
        for ((routine, address), totals) in self.events.drain().filter(|(_, totals)| !totals.costs.is_zero())
        {
            recent.add_sites(
                routine,
                [Site { thread: Some(self.calls.thread), ..Site::at(address, totals.costs) }],
            );
            add(recent.rep_iterations.entry(routine).or_default(), totals.rep_iterations);
        }
        recent.add_call_sites(self.calls.take_call_sites());
        recent
    }

    /// Whether the engine has to hand over all its counts before `marker` is applied.
    pub fn needs_flush_before(&self, marker: &Marker) -> bool {
        matches!(marker, Marker::Zero | Marker::Dump(_)) || self.is_reset_by(marker)
    }

    /// Whether `marker` takes back what the process has counted since the last dump.
    pub fn is_reset_by(&self, marker: &Marker) -> bool {
        *marker == Marker::Zero || self.switches.is_some_and(|switches| switches.discards_counts(marker))
    }

    /// Whether `marker` changes what the other threads of the process count.
    pub fn is_for_all_threads(&self, marker: &Marker) -> bool {
        self.switches.is_some_and(|switches| switches.is_for_all_threads(marker))
    }

    /// Carries out the thread's own `marker`, and gives what the other threads of its process must be told.
    pub fn mark(&mut self, marker: Marker) -> Vec<Notice> {
        let Some(before) = self.switches else { return Vec::new() };
        let mut notices = Vec::new();
        self.met_marker = true;
        if before.is_for_all_threads(&marker) {
            self.apply_process_marker(&marker, 1);
            notices.extend(self.is_multithreaded.then(|| Notice::Request(marker.clone())));
        } else if self.needs_flush_before(&marker) {
            self.apply_process_marker(&marker, 1);
        }
        let crossing = match marker {
            Marker::Begin(name) => self.regions.begin(name, &self.progress).map(|name| {
                self.calls.recorder.iter_mut().for_each(|recorder| recorder.begin_region(&name));
                (Scope::Region(name), true)
            }),
            Marker::End => self.end_region(false).map(|scope| (scope, false)),
            marker => {
                self.switches.iter_mut().for_each(|switches| switches.set_thread(&marker));
                let is_on = self.switches.is_some_and(Switches::is_on_alone);
                (is_on != self.overlaps.is_inside(&Scope::Counting)).then_some((Scope::Counting, is_on))
            }
        };
        if let Some((scope, enters)) = crossing {
            self.overlaps.cross(&scope, enters);
            let notice = if enters { Notice::Entered } else { Notice::Left };
            notices.extend(self.is_multithreaded.then(|| notice(self.calls.thread, scope)));
        }
        self.follow_switches();
        notices
    }

    /// Takes note of what the other threads of its process have asked for.
    pub fn take_notices(&mut self) {
        for notice in std::mem::take(&mut self.notices) {
            let (thread, scope, enters) = match notice {
                Notice::Request(marker) => {
                    self.apply_process_marker(&marker, 0);
                    continue;
                }
                Notice::Entered(thread, scope) => (thread, scope, true),
                Notice::Left(thread, scope) => (thread, scope, false),
            };
            if let Scope::Region(name) = &scope {
                self.regions.follow_starter(thread, name, enters, &self.progress);
            }
            self.overlaps.follow(scope, enters, &self.regions.with_unmarked(&self.progress));
        }
        self.follow_switches();
    }

    /// Whether it has counted anything since [`Self::overlap_with_selection`], or counts now.
    pub fn was_selected(&self) -> bool {
        self.calls.is_counting() || self.overlaps.has_counted(&self.progress)
    }

    /// Notes whether any thread of its process was in a selected function since the last time.
    pub fn overlap_with_selection(&mut self, any_was_selected: bool, period: Range<Instant>) {
        let was_selected = self.was_selected();
        self.overlaps.follow_selection(any_was_selected, was_selected.then_some(period), &self.progress);
    }

    /// Applies a marker that holds for the whole process to this thread. A dump adds `entries` to its region.
    fn apply_process_marker(&mut self, marker: &Marker, entries: u64) {
        if self.is_reset_by(marker) {
            self.take_recent();
            self.calls.tree.roll_back();
            self.costs_dumped = self.progress.counted.clone();
        } else if let Marker::Dump(dump) = marker {
            self.regions.add_dump(dump.region(), entries, &self.progress.counted - &self.costs_dumped);
            self.costs_dumped = self.progress.counted.clone();
            let recent = self.take_recent();
            match dump.part {
                Some(part) => {
                    self.pieces.push(DumpedPiece { part, tree: self.calls.tree.split_off(), counts: recent })
                }
                None => {
                    self.dumped.absorb(recent);
                    self.calls.tree.checkpoint();
                }
            }
        }
        if self.switches.is_some_and(|switches| switches.empties_caches(marker)) {
            self.simulator.iter_mut().for_each(|simulator| simulator.reset());
        }
        self.switches.iter_mut().for_each(|switches| switches.set_process(marker));
    }

    /// Lets `toggles` flip its collection.
    pub fn set_toggles(&mut self, toggles: Toggles) {
        self.calls.toggles = Some(Box::new(toggles));
        self.follow_switches();
    }

    fn follow_switches(&mut self) {
        // A trace has every call, whatever the markers say.
        self.calls.on = self.switches.is_some_and(|switches| {
            switches.are_on(self.regions.is_in_any()) || self.calls.recorder.is_some()
        });
        if let (Some(toggles), Some(switches)) = (&mut self.calls.toggles, self.switches) {
            toggles.counts = [self.calls.on, switches.toggled().are_on(false)];
            self.calls.follow_toggles();
        }
    }

    fn end_region(&mut self, is_cut_off: bool) -> Option<Scope> {
        let name = self.regions.end(&self.progress)?;
        self.calls.recorder.iter_mut().for_each(|recorder| recorder.end_region(&name, is_cut_off));
        Some(Scope::Region(name))
    }

    pub fn finish(mut self) -> FinishedThread {
        while self.regions.has_begun_any() {
            self.end_region(true);
        }
        let recent = self.take_recent();
        self.calls.recorder.take().into_iter().for_each(|recorder| recorder.finish());
        let progress = self.regions.with_unmarked(&self.progress);
        FinishedThread {
            thread: self.calls.thread,
            pieces: self.pieces,
            process: self.process,
            parent: self.parent,
            life: self.started..Instant::now(),
            tree: self.calls.tree,
            dumped: self.dumped,
            recent,
            recent_costs: &progress.counted - &self.costs_dumped,
            regions: self.regions.finish(&progress),
            overlaps: self.overlaps.finish(&progress),
            progress,
            met_marker: self.met_marker,
            has_vanished: self.has_vanished,
        }
    }
}
