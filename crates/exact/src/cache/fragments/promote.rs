//! Translating a busy function again, now that its counts are known.
//!
//! The new region holds just the blocks that have run, from all of the function's regions, in their best order and
//! with the counters on the ways that are seldom taken. The old regions stay in use for the rest, and for the
//! threads that are in them.

use super::spots::Spot;
use super::{Cache, Opening};
use crate::cache::arrange::arrange;
use crate::cache::discover::{Draft, Scope};
use crate::cache::entrance::{Bypass, Entrance, Lead};
use crate::cache::heat::{self, Heat};
use crate::cache::leaf::{self, Leaf};
use crate::cache::region::{Meter, Origin};
use crate::code::{Code, Place, RoutineId};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// Few enough for the 16-bit numbers of a region's edges.
const MAX_INSTRUCTIONS: usize = 16_000;

/// What a function's regions have counted.
#[derive(Default)]
struct History {
    /// By run-time address, how often each instruction ran.
    counts: FxHashMap<u64, f32>,
    /// Each entrance and its entries, the busiest first.
    entrances: Vec<(Entrance, u64)>,
    moves_stack: bool,
}

impl Cache {
    /// `regions` are those of one function.
    pub fn promote(&mut self, code: &mut Code, regions: &[u32], read: impl Fn(Meter) -> u64) {
        let mut history = self.history(code, regions, read);
        let Some(place) = self.discover_again(code, self.regions[regions[0] as usize].routine, &history)
        else {
            return;
        };
        let mut heat = heat::measure(&self.draft, |address| history.count(address));
        let leaves = history.take_leaves(&self.draft, &heat);

        let mains = history.main_entrances();
        let main_at = |address: u64| mains.binary_search_by_key(&address, |main| main.address).ok();
        arrange(&mut self.draft, &mut heat, |address| main_at(address).is_some());
        let starts = self.draft.blocks.iter().map(|block| block.addresses.start).enumerate();
        let heads: Vec<_> =
            starts.filter_map(|(block, start)| Some((block, mains[main_at(start)?]))).collect();
        let emitted = self.emit(code, &place, &heat, &heads, Origin::Counts);
        self.publish();
        self.spots.replace(&self.regions, emitted.region);
        for (entrance, _) in history.entrances {
            if let Some(spot) = self.spots.get(entrance.address).filter(|spot| spot.region == emitted.region)
            {
                let head = heads.iter().position(|head| identity(&head.1) == identity(&entrance));
                self.connect(entrance, spot, head.map(|head| emitted.entrances[head]));
            }
        }

        for (entrance, Leaf { blocks, keeps_return_address }) in leaves {
            self.draft.blocks = blocks;
            // With no strays expected, the counters go on the ways out.
            let heat = vec![Heat { runs: 1.0, taken: 0.0 }; self.draft.blocks.len()];
            let mut emitted =
                self.emit(code, &place, &heat, &[(0, entrance)], Origin::Leaf { keeps_return_address });
            self.connect(entrance, Spot::of_block(&self.regions, emitted.region, 0), emitted.entrances.pop());
        }
    }

    fn history(&self, code: &Code, regions: &[u32], read: impl Fn(Meter) -> u64) -> History {
        let mut history = History::default();
        for &id in regions.iter().filter(|&&id| !self.regions[id as usize].is_retired) {
            let region = &self.regions[id as usize];
            history.moves_stack |= region.moves_stack;
            region.count(&read, &[], |address, count| {
                *history.counts.entry(address.wrapping_add(region.bias)).or_default() += count as f32;
            });
            for opening in &self.openings[id as usize] {
                if let Opening::Entrance { entrance, meter: Some(meter) } = *opening {
                    history.entrances.extend(
                        self.brought_up_to_date(code, entrance).map(|entrance| (entrance, read(meter))),
                    );
                }
            }
        }
        History { entrances: merged(history.entrances), ..history }
    }

    /// `None` for a bypass that calls no longer take.
    fn brought_up_to_date(&self, code: &Code, entrance: Entrance) -> Option<Entrance> {
        let Lead::Bypass(bypass) = entrance.lead else { return Some(entrance) };
        let otherwise = self.doors.doors[bypass.door as usize].entrance?;
        let is_taken = self.doors.bypassed(bypass.door).contains(&entrance.address)
            && !self.regions[bypass.stub as usize].is_retired
            && code.memory.word(bypass.pointer).is_ok_and(|target| target == entrance.address);
        is_taken.then_some(Entrance { lead: Lead::Bypass(Bypass { otherwise, ..bypass }), ..entrance })
    }

    /// Drafts the blocks that have run, unless something speaks against it.
    fn discover_again(&mut self, code: &mut Code, routine: RoutineId, history: &History) -> Option<Place> {
        let addresses: Vec<u64> = history.entrances.iter().map(|(entrance, _)| entrance.address).collect();
        let entry = *addresses.first().filter(|_| !self.is_nearly_full())?;
        let place = Some(code.place(entry))
            .filter(|place| place.routine == routine && place.counted && !place.changeable)?;
        let scope = Scope {
            place: &place,
            near: self.reach(),
            max_instructions: MAX_INSTRUCTIONS,
            asks_at_switches: false,
            leaves_out: &|address| !history.counts.contains_key(&address),
        };
        self.draft.discover(code, &scope, entry, &addresses);
        self.draft.moves_stack |= history.moves_stack;
        Some(place)
    }
}

impl History {
    fn count(&self, address: u64) -> f32 {
        self.counts.get(&address).copied().unwrap_or(0.0)
    }

    /// Takes out the busy entrances that a leaf starts at.
    fn take_leaves(&mut self, draft: &Draft, heat: &[Heat]) -> Vec<(Entrance, Leaf)> {
        let mut leaves = Vec::new();
        for (entrance, entries) in std::mem::take(&mut self.entrances) {
            let is_busy_call =
                entrance.is_counted_call() && 16.0 * entries as f32 >= self.count(entrance.address);
            let block = || draft.blocks.iter().position(|block| block.addresses.start == entrance.address);
            match is_busy_call.then(block).flatten().and_then(|block| leaf::find(draft, heat, block)) {
                Some(leaf) => leaves.push((entrance, leaf)),
                None => self.entrances.push((entrance, entries)),
            }
        }
        leaves
    }

    /// The entrances that are the main way into their blocks, in order of address.
    fn main_entrances(&self) -> Vec<Entrance> {
        let is_main = |(entrance, entries): &&(Entrance, u64)| {
            entrance.is_from_outside() && 3.0 * *entries as f32 > self.count(entrance.address)
        };
        let mut mains: Vec<Entrance> = self.entrances.iter().filter(is_main).map(|main| main.0).collect();
        mains.sort_by_key(|main| main.address);
        mains.dedup_by_key(|main| main.address);
        mains
    }
}

/// What an entrance has in common with those that it took the place of.
fn identity(entrance: &Entrance) -> (u64, bool, u32) {
    match entrance.lead {
        Lead::Door(door) | Lead::Bypass(Bypass { door, .. }) => (entrance.address, false, door),
        Lead::Gate { tag } => (entrance.address, true, tag),
    }
}

/// Each entrance once, with all its entries, the busiest first.
fn merged(mut entrances: Vec<(Entrance, u64)>) -> Vec<(Entrance, u64)> {
    entrances.sort_by_key(|(entrance, _)| identity(entrance));
    entrances.dedup_by(|later, kept| {
        let is_same = identity(&later.0) == identity(&kept.0);
        if is_same {
            *kept = (later.0, kept.1.saturating_add(later.1));
        }
        is_same
    });
    entrances.sort_by_key(|&(_, entries)| Reverse(entries));
    entrances
}
