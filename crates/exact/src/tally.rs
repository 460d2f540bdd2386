//! All that is counted for one thread.

use crate::calls::{Calls, Position};
use crate::code::{Place, RoutineId};
use crate::counts::{Counts, add};
use crate::markers::{Marker, Switches};
use crate::observer::Path;
use crate::record::Pause;
use rustc_hash::FxHashMap;
use whycpu_linux::machine::ticks;
use whycpu_profile::{CallTree, Id, SavedCounts, Site, Thread};

const MAX_OPEN_REGIONS: usize = 1 << 12;
pub const MAX_REGION_NAMES: usize = 1 << 16;

/// One thread's counts.
pub struct Tally {
    pub calls: Calls,
    /// Follows each counted instruction, where that was asked for.
    pub path: Option<Box<dyn Path>>,
    /// `None` for a thread that is never counted.
    pub switches: Option<Switches>,
    /// Since the last dump.
    pub recent: Counts,
    dumped: Counts,
    dumped_calls: SavedCounts,
    /// Instructions counted so far, and at the last dump.
    instructions: u64,
    instructions_dumped: u64,
    /// Each open region's name, and `instructions` when it began.
    open_regions: Vec<(String, u64)>,
    /// Regions that were opened past the limit.
    excess_regions: u64,
    /// By name: entries and instructions.
    regions: FxHashMap<String, (u64, u64)>,
    met_marker: bool,
}

/// The counts of a thread that has ended.
pub struct Totals {
    pub tree: CallTree,
    pub counts: Counts,
    pub regions: FxHashMap<String, (u64, u64)>,
    pub met_marker: bool,
}

impl Tally {
    pub fn new(thread: Id<Thread>, tree: CallTree, switches: Option<Switches>) -> Self {
        Self {
            calls: Calls::new(thread, tree, switches.is_some_and(|switches| switches.are_on(false))),
            switches,
            path: None,
            recent: Counts::default(),
            dumped: Counts::default(),
            dumped_calls: SavedCounts::default(),
            instructions: 0,
            instructions_dumped: 0,
            open_regions: Vec::new(),
            excess_regions: 0,
            regions: FxHashMap::default(),
            met_marker: false,
        }
    }

    /// Takes over the open calls and the switches of the thread that forked this one.
    pub fn inherit(&mut self, parent: &mut Tally) {
        self.calls.reseat(&parent.calls.frames());
        if let (Some(own), Some(switches)) = (&mut self.switches, parent.switches) {
            *own = switches;
            self.calls.on = switches.are_on(false) || self.calls.recorder.is_some();
        }
    }

    /// Adds to the running function's cost, and tells whether that counts.
    #[inline(always)]
    pub fn charge(&mut self, instructions: u64) -> bool {
        let counts = self.calls.is_counting();
        if counts {
            self.charge_at(self.calls.now(), instructions);
        }
        counts
    }

    /// Adds to the cost of some context, whether or not the thread is switched on.
    pub fn charge_at(&mut self, position: Position, instructions: u64) {
        self.calls.charge(position, instructions);
        add(&mut self.instructions, instructions);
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
        Site { address, cost, thread: Some(self.calls.thread), location: None }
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
        matches!(marker, Marker::Zero | Marker::Dump(_))
            || self.switches.is_some_and(|switches| switches.voids_the_past(marker))
    }

    pub fn mark(&mut self, marker: Marker) {
        let Some(switches) = &mut self.switches else { return };
        let voids_the_past = switches.voids_the_past(&marker);
        switches.apply(&marker);
        let switches = *switches;
        self.met_marker = true;
        match marker {
            Marker::Zero => self.zero(),
            Marker::Toggle if voids_the_past => self.zero(),
            Marker::Dump(name) => {
                self.count_region(name, self.instructions.wrapping_sub(self.instructions_dumped));
                self.instructions_dumped = self.instructions;
                self.dumped.absorb(std::mem::take(&mut self.recent));
                self.dumped_calls = self.calls.tree.save_counts();
            }
            Marker::Begin(_) if self.open_regions.len() == MAX_OPEN_REGIONS => self.excess_regions += 1,
            Marker::Begin(name) => {
                self.calls.recorder.iter_mut().for_each(|recorder| recorder.begin_region(&name));
                self.open_regions.push((name, self.instructions));
            }
            Marker::End if self.excess_regions > 0 => self.excess_regions -= 1,
            Marker::End => self.end_region(false),
            Marker::Switch(_) | Marker::Instrument(_) | Marker::Toggle => {}
        }
        // A trace has every call, whatever the markers say.
        self.calls.on = switches.are_on(!self.open_regions.is_empty()) || self.calls.recorder.is_some();
    }

    fn zero(&mut self) {
        self.recent = Counts::default();
        self.calls.tree.restore_counts(&self.dumped_calls);
        self.instructions_dumped = self.instructions;
    }

    fn end_region(&mut self, is_cut_off: bool) {
        if let Some((name, began)) = self.open_regions.pop() {
            self.calls.recorder.iter_mut().for_each(|recorder| recorder.end_region(&name, is_cut_off));
            // Recursion adds once.
            let is_nested = self.open_regions.iter().any(|(outer, _)| *outer == name);
            self.count_region(name, if is_nested { 0 } else { self.instructions.wrapping_sub(began) });
        }
    }

    fn count_region(&mut self, name: String, instructions: u64) {
        let has_room = self.regions.len() < MAX_REGION_NAMES || self.regions.contains_key(&name);
        let region =
            self.regions.entry(if has_room { name } else { "[other regions]".to_owned() }).or_default();
        region.0 += 1;
        add(&mut region.1, instructions);
    }

    pub fn finish(mut self) -> Totals {
        while !self.open_regions.is_empty() {
            self.end_region(true);
        }
        self.calls.recorder.take().into_iter().for_each(|recorder| recorder.finish());
        self.dumped.absorb(self.recent);
        Totals {
            tree: self.calls.tree,
            counts: self.dumped,
            regions: self.regions,
            met_marker: self.met_marker,
        }
    }
}
