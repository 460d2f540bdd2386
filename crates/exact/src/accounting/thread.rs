//! All that is counted for one thread.

use crate::accounting::calls::{Calls, Position};
use crate::accounting::costs::{Counts, add};
use crate::accounting::markers::{
    Marker, Notice, Overlap, Overlaps, Progress, RegionTotals, Regions, Scope, Switches,
};
use crate::accounting::record::Pause;
use crate::api::Path;
use crate::code::{Place, RoutineId};
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;
use whycpu_linux::machine::ticks;
use whycpu_profile::{CallTree, Id, Process, Site, Thread};

/// One thread's counts.
pub struct Tally {
    pub process: Id<Process>,
    /// The process that started that one, if this is its first thread.
    parent: Option<Id<Process>>,
    started: Instant,
    pub calls: Calls,
    /// Follows each counted instruction, where that was asked for.
    pub path: Option<Box<dyn Path>>,
    /// `None` for a thread that is never counted.
    switches: Option<Switches>,
    /// Since the last dump.
    pub recent: Counts,
    dumped: Counts,
    progress: Progress,
    /// The instructions that were counted up to the last dump or zeroing.
    instructions_dumped: u64,
    regions: Regions,
    overlaps: Overlaps,
    /// What it has yet to take note of, as soon as its counts are up to date.
    pub notices: Vec<Notice>,
    /// Whether its process has ever had another thread.
    pub has_siblings: bool,
    met_marker: bool,
}

/// The counts of a thread that has ended.
pub struct Totals {
    pub process: Id<Process>,
    pub parent: Option<Id<Process>>,
    pub life: Range<Instant>,
    pub tree: CallTree,
    /// Up to the last dump, and since then.
    pub dumped: Counts,
    pub recent: Counts,
    pub recent_instructions: u64,
    pub regions: Vec<(Arc<str>, RegionTotals)>,
    pub overlaps: Vec<(Scope, Overlap)>,
    pub progress: Progress,
    pub met_marker: bool,
}

impl Tally {
    pub fn new(process: Id<Process>, thread: Id<Thread>, tree: CallTree, switches: Option<Switches>) -> Self {
        Self {
            process,
            parent: None,
            started: Instant::now(),
            calls: Calls::new(thread, tree, switches.is_some_and(|switches| switches.are_on(false))),
            switches,
            path: None,
            recent: Counts::default(),
            dumped: Counts::default(),
            progress: Progress::default(),
            instructions_dumped: 0,
            regions: Regions::default(),
            overlaps: Overlaps::default(),
            notices: Vec::new(),
            has_siblings: false,
            met_marker: false,
        }
    }

    /// Takes over the switches and regions of the thread that started this one, and a new process also its open calls.
    pub fn inherit(&mut self, starter: &mut Tally) {
        let is_sibling = self.process == starter.process;
        if is_sibling {
            (self.has_siblings, starter.has_siblings) = (true, true);
            (self.overlaps, self.notices) = (starter.overlaps.for_new_thread(), starter.notices.clone());
        } else {
            self.parent = Some(starter.process);
            self.calls.reseat(&starter.calls.frames());
        }
        if let (Some(own), Some(switches)) = (&mut self.switches, starter.switches) {
            *own = if is_sibling { switches.for_new_thread() } else { switches };
            self.regions = starter.regions.hand_down(starter.calls.thread, !is_sibling);
            self.follow_switches();
        }
    }

    /// Adds to the running function's cost, and tells whether that counts.
    #[inline(always)]
    pub fn charge(&mut self, instructions: u64) -> bool {
        let counts = self.calls.is_counting();
        if counts {
            self.charge_at(self.calls.now(), instructions);
        } else {
            self.pass_over(instructions);
        }
        counts
    }

    /// Notes instructions that ran and do not count.
    #[inline]
    pub fn pass_over(&mut self, instructions: u64) {
        add(&mut self.progress.uncounted, instructions);
    }

    /// Adds to the cost of some context, whether or not the thread is switched on.
    pub fn charge_at(&mut self, position: Position, instructions: u64) {
        self.calls.charge(position, instructions);
        add(&mut self.progress.counted, instructions);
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
    pub fn count_instruction(&mut self, place: &Place, address: u64) -> bool {
        let counts = place.counted && self.charge(1);
        if counts {
            self.recent.add_sites(place.routine, [self.site(place.linked(address), 1)]);
        }
        counts
    }

    /// This thread's executions of the instruction at a link-time `address`.
    #[inline]
    pub fn site(&self, address: u64, cost: u64) -> Site {
        Site { thread: Some(self.calls.thread), ..Site::at(whycpu_profile::LinkAddress(address), cost) }
    }

    pub fn count_system_call(&mut self, number: i64) {
        if self.calls.is_counting() {
            // Beyond this, no kernel has a call, and the table would grow with every wrong number.
            let number = number.clamp(-1, 4095);
            *self.recent.system_calls.entry(number).or_default() += 1;
            self.calls.recorder.iter_mut().for_each(|recorder| recorder.system_call(number));
        }
    }

    /// Adds to the iterations of `rep` instructions. A wrapped count takes away.
    pub fn count_iterations(&mut self, routine: RoutineId, iterations: u64) {
        if self.calls.is_counting() {
            add(self.recent.rep_iterations.entry(routine).or_default(), iterations);
        }
    }

    /// Whether `marker` needs all that ran before it to be in `recent`.
    pub fn is_divided_by(&self, marker: &Marker) -> bool {
        matches!(marker, Marker::Zero | Marker::Dump(_)) || self.is_voided_by(marker)
    }

    /// Whether `marker` takes back what the process has counted since the last dump.
    pub fn is_voided_by(&self, marker: &Marker) -> bool {
        *marker == Marker::Zero || self.switches.is_some_and(|switches| switches.voids_the_past(marker))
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
            self.obey(&marker, 1);
            notices.extend(self.has_siblings.then(|| Notice::Request(marker.clone())));
        }
        let crossing = match marker {
            Marker::Begin(name) => self.regions.begin(name, self.progress).map(|name| {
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
            notices.extend(self.has_siblings.then(|| notice(self.calls.thread, scope)));
        }
        self.follow_switches();
        notices
    }

    /// Takes note of what the other threads of its process have asked for.
    pub fn take_notices(&mut self) {
        for notice in std::mem::take(&mut self.notices) {
            let (thread, scope, enters) = match notice {
                Notice::Request(marker) => {
                    self.obey(&marker, 0);
                    continue;
                }
                Notice::Entered(thread, scope) => (thread, scope, true),
                Notice::Left(thread, scope) => (thread, scope, false),
            };
            if let Scope::Region(name) = &scope {
                self.regions.follow_starter(thread, name, enters, self.progress);
            }
            self.overlaps.follow(scope, enters, self.regions.with_unmarked(self.progress));
        }
        self.follow_switches();
    }

    /// Whether it has counted anything since [`Self::overlap_with_selection`], or counts now.
    pub fn was_selected(&self) -> bool {
        self.calls.is_counting() || self.overlaps.has_counted(self.progress)
    }

    /// Notes whether any thread of its process was in a selected function since the last time.
    pub fn overlap_with_selection(&mut self, any_was_selected: bool, period: Range<Instant>) {
        let was_selected = self.was_selected();
        self.overlaps.follow_selection(any_was_selected, was_selected.then_some(period), self.progress);
    }

    /// Does this thread's share of a request that holds for its whole process.
    fn obey(&mut self, marker: &Marker, entries: u64) {
        if self.is_voided_by(marker) {
            self.recent = Counts::default();
            self.calls.tree.roll_back();
            self.instructions_dumped = self.progress.counted;
        } else if let Marker::Dump(name) = marker {
            let instructions = self.progress.counted.wrapping_sub(self.instructions_dumped);
            self.regions.add(name.clone(), RegionTotals { entries, instructions });
            self.instructions_dumped = self.progress.counted;
            self.dumped.absorb(std::mem::take(&mut self.recent));
            self.calls.tree.checkpoint();
        }
        self.switches.iter_mut().for_each(|switches| switches.set_process(marker));
    }

    fn follow_switches(&mut self) {
        // A trace has every call, whatever the markers say.
        self.calls.on = self.switches.is_some_and(|switches| {
            switches.are_on(self.regions.is_in_any()) || self.calls.recorder.is_some()
        });
    }

    fn end_region(&mut self, is_cut_off: bool) -> Option<Scope> {
        let name = self.regions.end(self.progress)?;
        self.calls.recorder.iter_mut().for_each(|recorder| recorder.end_region(&name, is_cut_off));
        Some(Scope::Region(name))
    }

    pub fn finish(mut self) -> Totals {
        while self.regions.has_begun_any() {
            self.end_region(true);
        }
        self.calls.recorder.take().into_iter().for_each(|recorder| recorder.finish());
        let progress = self.regions.with_unmarked(self.progress);
        Totals {
            process: self.process,
            parent: self.parent,
            life: self.started..Instant::now(),
            tree: self.calls.tree,
            dumped: self.dumped,
            recent: self.recent,
            recent_instructions: progress.counted.wrapping_sub(self.instructions_dumped),
            regions: self.regions.finish(progress),
            overlaps: self.overlaps.finish(progress),
            progress,
            met_marker: self.met_marker,
        }
    }
}
