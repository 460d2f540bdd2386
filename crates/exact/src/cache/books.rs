//! The numbers that translated code carries, and what each stands for.

use super::assembler::Offset;
use super::doors::Approach;
use super::escape::{self, Escape};
use super::layout::{MAX_METERS, MAX_TAGS, TAG_CALL, TAG_RETURN};
use crate::accounting::calls::Hint;
use crate::code::{Arrival, RoutineId};
use crate::instruction::Special;
use rustc_hash::FxHashMap;

/// What is held back of each kind of number, for the last translations before the cache is renewed.
const RESERVE: u32 = 100_000;

/// A place that writes to the log.
pub struct Site {
    pub event: Event,
    /// What the running total is short of just after it.
    pub potential: i32,
    pub hint: Hint,
    /// For the entrance of a leaf, what each call costs unless its node hears otherwise.
    pub usual_cost: u16,
}

/// What a record means.
#[derive(Clone, Copy)]
pub enum Event {
    Arrival(Arrival),
    Block {
        region: u32,
        block: u16,
    },
    /// It ends this block. Where calls are not logged, the thread charges its own running total.
    SystemCall {
        region: u32,
        block: u16,
    },
    RepStart(RoutineId),
    RepEnd(RoutineId),
    Stamp,
}

/// Something that translated code cannot do by itself.
#[derive(Clone, Copy, Debug)]
pub enum Errand {
    /// Translate what lies behind a door.
    Open(u32),
    /// The original of this block has changed.
    Stale {
        region: u32,
        block: u16,
    },
    Special {
        address: u64,
        length: u8,
        special: Special,
    },
    /// A jump to here may have come with another stack.
    Leap {
        address: u64,
        arrival: Arrival,
    },
    /// The tracer has to step over this instruction; for a system call, only if it is hooked.
    Detour(u64),
}

/// Hands out the numbers.
pub struct Books {
    pub sites: Vec<Site>,
    pub counters: u32,
    pub errands: Vec<Errand>,
    /// Entries for the tables of escapes that are yet to be published, with their places.
    pub escapes: Vec<(Offset, Escape)>,
    tags: FxHashMap<Approach, u32>,
    tagged: Vec<Approach>,
}

impl Books {
    pub fn new() -> Self {
        let sites = vec![Site { event: Event::Stamp, potential: 0, hint: Hint::default(), usual_cost: 0 }];
        let (errands, escapes, tags, tagged) = Default::default();
        Self { sites, counters: 0, errands, escapes, tags, tagged }
    }

    pub fn site(&mut self, event: Event, potential: i32) -> u32 {
        self.sites.push(Site { event, potential, hint: Hint::default(), usual_cost: 0 });
        self.sites.len() as u32 - 1
    }

    pub fn counter(&mut self) -> u32 {
        self.counters += 1;
        self.counters - 1
    }

    /// A site at which a thread may ask for room for a call.
    pub fn call_site(&mut self, event: Event, potential: i32, escape: Escape) -> u32 {
        self.escapes.push((escape::of_site(self.sites.len() as u32), escape));
        self.site(event, potential)
    }

    pub fn errand(&mut self, errand: Errand, escape: Escape) -> u32 {
        self.escapes.push((escape::of_errand(self.errands.len() as u32), escape));
        self.errands.push(errand);
        self.errands.len() as u32 - 1
    }

    /// The tag of indirect jumps. Each function has gates of its own, because a jump that stays inside it
    /// changes no context.
    pub fn tag(&mut self, approach: Approach) -> u32 {
        *self.tags.entry(approach).or_insert_with(|| {
            self.tagged.push(approach);
            TAG_RETURN + self.tagged.len() as u32
        })
    }

    pub fn approach_of(&self, tag: u32) -> Option<Approach> {
        match tag {
            TAG_CALL => Some(Approach::Call),
            TAG_RETURN => Some(Approach::Return),
            _ => self.tagged.get((tag - TAG_RETURN - 1) as usize).copied(),
        }
    }

    pub fn are_nearly_full(&self) -> bool {
        self.counters.max(self.sites.len() as u32) > MAX_METERS - RESERVE
            || self.tagged.len() as u32 > MAX_TAGS - RESERVE
    }
}
