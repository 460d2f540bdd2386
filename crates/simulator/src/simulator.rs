//! One thread's caches and predictor, and the events that each fetch, access and branch causes in them.

use crate::blocks::{Access, Branch};
use crate::cache::{FirstLevel, LastLevel};
use crate::events::{Event, EventSet};
use crate::predictor::{BranchKey, Predictor};
use crate::prefetcher::Prefetcher;
use rustc_hash::FxHashMap;
use whycpu_profile::Simulation;

const PAGE_BITS: u32 = 12;
/// How far the clock moves with each access; see [`FirstLevel::try_hit`].
pub(crate) const TICK: u64 = 2;

/// The caches and the predictor of one thread. They start empty.
pub struct Simulator {
    pub(crate) i1: FirstLevel,
    pub(crate) d1: FirstLevel,
    ll: LastLevel,
    prefetcher: Prefetcher,
    pub(crate) predictor: Predictor,
    /// A bit for each page that data has been fetched from, 64 pages to an entry.
    used_pages: FxHashMap<u64, u64>,
    /// The events that it reports.
    counted: EventSet,
    simulation: Simulation,
    /// The time of the last access, for the stamps of the first-level caches.
    pub(crate) clock: u64,
}

impl Simulator {
    /// A simulator with the caches of `simulation`.
    pub fn new(simulation: Simulation) -> Self {
        Self {
            i1: FirstLevel::new(simulation.i1),
            d1: FirstLevel::new(simulation.d1),
            ll: LastLevel::new(simulation.ll),
            prefetcher: Prefetcher::new(),
            predictor: Predictor::new(),
            used_pages: FxHashMap::default(),
            simulation,
            clock: 0,
            counted: Event::counted(simulation.is_detailed)
                .iter()
                .fold(EventSet::EMPTY, |set, &event| set | event.into()),
        }
    }

    /// Forgets all that it has seen.
    pub fn reset(&mut self) {
        *self = Self::new(self.simulation);
    }

    /// Fetches the instruction that has `length` bytes at `address`.
    #[inline(always)]
    pub fn fetch(&mut self, address: u64, length: u8) -> EventSet {
        self.clock += TICK;
        if self.i1.try_hit(address, length, self.clock) {
            EventSet::EMPTY
        } else {
            self.fetch_by_search(address, length)
        }
    }

    /// Makes `access` at `address`. The events leave out the read or write itself.
    #[inline(always)]
    pub fn access(&mut self, address: u64, access: Access) -> EventSet {
        self.clock += TICK;
        match self.d1.try_hit(address, access.bytes, self.clock) {
            true => EventSet::EMPTY,
            false => self.access_by_search(address, access, self.clock),
        }
    }

    /// Takes `branch`. Its `outcome` is the low half of an indirect target, or else has in its lowest bit whether it
    /// was taken. The events leave out the [`Event::Branch`] itself.
    #[inline(always)]
    pub fn branch(&mut self, branch: Branch, outcome: u32) -> EventSet {
        match branch {
            Branch::Conditional(key) => EventSet::of(
                Event::Misprediction,
                self.predictor.mispredicts_direction(key, outcome % 2 == 1),
            ),
            Branch::Indirect(key) => self.indirect_branch(key, outcome),
            Branch::None | Branch::Unpredicted => EventSet::EMPTY,
        }
    }

    #[inline(never)]
    fn indirect_branch(&mut self, key: BranchKey, target: u32) -> EventSet {
        let is_wrong = self.predictor.mispredicts_target(key, target);
        let wrong = EventSet::of(Event::Misprediction, is_wrong)
            | EventSet::of(Event::IndirectMisprediction, is_wrong);
        (wrong | Event::IndirectBranch.into()).within(self.counted)
    }

    #[inline(never)]
    fn fetch_by_search(&mut self, address: u64, length: u8) -> EventSet {
        if !self.i1.misses(address, length, self.clock) {
            return EventSet::EMPTY;
        }
        let is_far = self.ll.misses(address, length);
        let far = EventSet::of(Event::LlMiss, is_far) | EventSet::of(Event::LlInstructionMiss, is_far);
        (far | Event::I1Miss.into()).within(self.counted)
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn access_by_search(
        &mut self,
        address: u64,
        Access { bytes, is_write }: Access,
        now: u64,
    ) -> EventSet {
        if !self.d1.misses(address, bytes, now) {
            return EventSet::EMPTY;
        }
        let is_random = !self.prefetcher.foresees(address);
        let mut events = EventSet::from(Event::D1Miss)
            | EventSet::of(Event::RandomD1Miss, is_random)
            | EventSet::of(Event::D1WriteMiss, is_write);
        if self.ll.misses(address, bytes) {
            let page = address >> PAGE_BITS;
            let (pages, bit) = (self.used_pages.entry(page / 64).or_default(), 1 << (page % 64));
            events |= EventSet::from(Event::LlMiss)
                | EventSet::of(Event::RandomLlMiss, is_random)
                | EventSet::of(Event::LlWriteMiss, is_write)
                | EventSet::of(Event::NewPage, *pages & bit == 0);
            *pages |= bit;
        }
        events.within(self.counted)
    }
}
