//! Translating more code.

use super::spots::Spot;
use super::{Cache, Mode, granules_of};
use crate::api::Transfer;
use crate::cache::discover::{Draft, Scope};
use crate::cache::emit::{Emitter, Exit, Progress};
use crate::cache::entrance::{Built, Entrance};
use crate::cache::heat::{self, Heat};
use crate::cache::layout::CODE_BYTES;
use crate::cache::plan::plan;
use crate::cache::region::{self, Origin, Region};
use crate::code::{Code, Place, Shape, Way};
use crate::instruction::transfer_of;
use std::ops::Range;

const MAX_INSTRUCTIONS: usize = 4000;
/// Code that can change is cheaper to translate again in small pieces.
const MAX_CHANGEABLE_INSTRUCTIONS: usize = 400;

/// A region that has been emitted, but not yet published.
pub struct Emitted {
    pub region: u32,

    pub entrances: Vec<Built>,
}

impl Cache {
    /// Where to enter the translation of `address`.
    pub fn spot(&mut self, code: &mut Code, address: u64) -> Spot {
        if let Some(spot) = self.spots.get(address) {
            return spot;
        }
        let place = code.new_place(address);
        if let Some(spot) = self.spots.find(&self.regions, place.routine, address) {
            return spot;
        }
        let (spot, _) = self.translate(code, &place, address, None);
        self.publish();
        spot
    }

    /// Emits the region that starts at `entry`, and an entrance that falls into it.
    pub(super) fn translate(
        &mut self,
        code: &Code,
        place: &Place,
        entry: u64,
        entrance: Option<Entrance>,
    ) -> (Spot, Option<Built>) {
        let has_regions = self.spots.has_any_in(place.routine);
        let scope = Scope {
            place,
            near: self.reach(),
            max_instructions: match (self.is_nearly_full(), place.changeable) {
                (true, _) => 1,
                (_, true) => MAX_CHANGEABLE_INSTRUCTIONS,
                _ => MAX_INSTRUCTIONS,
            },
            asks_at_switches: self.runtime.logs_calls && place.shape == Shape::Function,
            leaves_out: &|address| has_regions && self.spots.get(address).is_some(),
        };
        self.draft.discover(code, &scope, entry, &[]);
        self.draft.follows_leap = place.shape == Shape::Function
            && entrance.is_some_and(|entrance| entrance.may_have_switched && entrance.arrival.is_none());
        let heat = heat::guess(&self.draft);
        let mut emitted =
            self.emit(code, place, &heat, entrance.map(|entrance| (0, entrance)).as_slice(), Origin::Guess);
        self.spots.add_region(&self.regions, emitted.region);
        (Spot::of_block(&self.regions, emitted.region, 0), emitted.entrances.pop())
    }

    /// The addresses that a 32-bit distance reaches from anywhere in the cache.
    pub(super) fn reach(&self) -> Range<u64> {
        let reach = (1 << 31) - CODE_BYTES as u64;
        self.base.saturating_sub(reach)..self.base + reach
    }

    /// Emits the draft as a region, with `entrances` before some of its blocks.
    pub(super) fn emit(
        &mut self,
        code: &Code,
        place: &Place,
        heat: &[Heat],
        entrances: &[(usize, Entrance)],
        origin: Origin,
    ) -> Emitted {
        let mut region = outline(&self.draft, place, origin);
        let probes = (self.mode != Mode::Blocks && place.counted).then(|| {
            let (tree, probes) = plan(&self.draft, heat, self.runtime.logs_calls);
            region.tree = tree;
            probes
        });
        let (id, start) = (self.regions.len() as u32, self.code.here());
        let emitter = Emitter {
            code: &mut self.code,
            runtime: &self.runtime,
            books: &mut self.books,
            draft: &self.draft,
            place,
            base: self.base,
            region: &mut region,
            region_id: id,
            returning: code.arrival(Way::Return, place, u64::MAX),
            entrances,
            progress: Progress::of(self.draft.blocks.len()),
        };
        let Progress { starts, exits, entrances, .. } = emitter.emit(probes.as_deref());
        (region.code, region.starts) = (start..self.code.here(), starts);
        for granule in granules_of(&region.span) {
            self.granules.entry(granule).or_default().push(id);
        }
        self.regions.push(region);
        self.openings.push(Vec::new());
        for Exit { far, address, approach } in exits {
            let door = self.doors.door(address, approach);
            let target = self.doors.doors[door as usize].entrance.unwrap_or_else(|| self.stub(door));
            self.code.aim(far, target);
            self.doors.link(door, far);
        }
        Emitted { region: id, entrances }
    }
}

/// A region that has its blocks, but no code yet.
fn outline(draft: &Draft, place: &Place, origin: Origin) -> Region {
    let mut lengths = Vec::with_capacity(draft.instructions.len());
    let blocks = draft.blocks.iter().map(|block| {
        let first = lengths.len() as u16;
        lengths.extend(
            draft.instructions[block.instructions.clone()]
                .iter()
                .map(|decoded| decoded.instruction.len() as u8),
        );
        region::Block {
            address: block.addresses.start,
            first,
            count: block.instructions.len() as u16,
            flags_dead: block.flags_dead,
            may_be_entered: !block.shares_check,
            transfer: draft.instructions[block.instructions.clone()]
                .last()
                .map_or(Transfer::Fixed, |last| transfer_of(&last.instruction)),
        }
    });
    let blocks: Vec<_> = blocks.collect();
    let blocks_count = blocks.len();
    let lowest = blocks.iter().map(|block| block.address).min().unwrap_or(0);
    let ends = draft.instructions.iter().map(|decoded| decoded.instruction.next_ip());
    Region {
        routine: place.routine,
        bias: place.bias,
        counted: place.counted,
        checked: place.changeable,
        origin,
        moves_stack: draft.moves_stack,
        has_gaps: draft.instructions.is_empty()
            || draft.instructions.iter().any(|decoded| decoded.instruction.is_invalid()),
        is_retired: false,
        code: 0..0,
        span: lowest..ends.fold(lowest.saturating_add(1), u64::max),
        marks: Vec::with_capacity(5 * blocks.len() / 2),
        blocks,
        lengths,
        tree: Default::default(),
        chords: Vec::with_capacity(2 * blocks_count / 3),
        inflows: Vec::new(),
        system_calls: Vec::new(),

        starts: Vec::new(),
        pointer: draft.stub_pointer().filter(|_| place.shape == Shape::Part && !place.changeable),
    }
}
