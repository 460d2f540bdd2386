//! Translating more code, and opening ways into it.

use super::spots::Spot;
use super::{Cache, Mode, Opening, granules_of};
use crate::calls::Way;
use crate::code::{Code, Place};
use crate::observer::Transfer;
use crate::step::transfer_of;
use crate::translate::assembler::{Far, Offset};
use crate::translate::discover::{Draft, Scope};
use crate::translate::doors::{Approach, Door};
use crate::translate::emit::{Emitter, Exit, Progress};
use crate::translate::entrance::Entrance;
use crate::translate::layout::CODE_BYTES;
use crate::translate::plan::plan;
use crate::translate::region::{self, Point, Region};

const MAX_INSTRUCTIONS: usize = 4000;
/// Code that can change is cheaper to translate again in small pieces.
const MAX_CHANGEABLE_INSTRUCTIONS: usize = 400;

/// An entrance that has been emitted, but not yet published.
struct Added {
    region: u32,
    start: Offset,
    /// A gate's jump to the next gate.
    onward: Option<Far>,
    exits: Vec<Exit>,
}

impl Cache {
    /// Where to enter the translation of `address`.
    pub fn spot(&mut self, code: &mut Code, address: u64) -> Spot {
        if let Some(spot) = self.spots.get(address) {
            return spot;
        }
        let place = code.new_place(address);
        if let Some(spot) = self.spots.find(place.routine, address) {
            return spot;
        }
        let (spot, exits) = self.translate(code, &place, address, |_, _| {});
        self.aim_exits(exits);
        self.publish();
        spot
    }

    /// The entrance of `door`, which is opened if need be.
    pub fn open_door(&mut self, code: &mut Code, door: u32) -> Offset {
        let Door { address, approach, entrance, .. } = self.doors.doors[door as usize];
        entrance.unwrap_or_else(|| {
            let Added { region, start, exits, .. } = self.add_entrance(code, address, approach, false);
            self.doors.doors[door as usize].entrance = Some(start);
            self.openings[region as usize].push(Opening::Door(door));
            self.aim_exits(exits);
            self.publish();
            self.doors.aim(&self.memory, door, start);
            start
        })
    }

    /// The gate to `address` for transfers with `tag`, which is made if need be.
    pub fn open_gate(&mut self, code: &mut Code, tag: u32, address: u64) -> Option<Offset> {
        let approach = self.books.approach_of(tag)?;
        self.doors.find_gate(tag, address).or_else(|| {
            let Added { region, start, onward, exits } = self.add_entrance(code, address, approach, true);
            self.code.aim(onward?, self.doors.first_gate(tag, address));
            self.openings[region as usize].push(Opening::Gate { tag, address });
            self.aim_exits(exits);
            self.publish();
            self.doors.add_gate(&self.memory, tag, address, start, onward?);
            Some(start)
        })
    }

    /// Emits a door's entrance or a gate, and the region behind it if there is none yet.
    fn add_entrance(&mut self, code: &mut Code, address: u64, approach: Approach, is_gate: bool) -> Added {
        let place = code.new_place(address);
        let way = match approach {
            Approach::Call => Some(Way::Call),
            Approach::Return => Some(Way::Return),
            Approach::Jump { from } => (from != Some(place.routine)).then_some(Way::Jump),
            Approach::Leap { from } => (from != place.routine).then_some(Way::Jump),
        };
        let arrival = way.map(|way| code.arrival(way, &place, address));

        let mut emitted = (0, None);
        let mut emit = |cache: &mut Self, spot: Spot| {
            let entrance = Entrance {
                code: &mut cache.code,
                runtime: &cache.runtime,
                books: &mut cache.books,
                region: &mut cache.regions[spot.region as usize],
                address,
                point: spot.point,
                flags_dead: spot.flags_dead,
                is_gate,
            };
            emitted = entrance.emit(arrival, matches!(approach, Approach::Leap { .. }));
        };
        let (spot, exits) = match self.spots.find(place.routine, address) {
            Some(spot) => {
                emit(self, spot);
                self.code.jump().towards(spot.offset);
                (spot, Vec::new())
            }
            None => self.translate(code, &place, address, emit),
        };
        Added { region: spot.region, start: emitted.0, onward: emitted.1, exits }
    }

    /// Emits a region, after the code that `lead_in` emits to fall into it.
    fn translate(
        &mut self,
        code: &Code,
        place: &Place,
        entry: u64,
        lead_in: impl FnOnce(&mut Self, Spot),
    ) -> (Spot, Vec<Exit>) {
        let reach = (1 << 31) - CODE_BYTES as u64;
        let has_regions = self.spots.has_any_in(place.routine);
        let scope = Scope {
            place,
            near: self.base.saturating_sub(reach)..self.base + reach,
            max_instructions: match (self.is_nearly_full(), place.changeable) {
                (true, _) => 1,
                (_, true) => MAX_CHANGEABLE_INSTRUCTIONS,
                _ => MAX_INSTRUCTIONS,
            },
            is_translated: &|address| has_regions && self.spots.get(address).is_some(),
        };
        self.draft.discover(code, &scope, entry);
        let mut region = outline(&self.draft, place);
        let probes = (self.mode != Mode::Blocks && place.counted).then(|| {
            let (tree, probes) = plan(&self.draft);
            region.tree = tree;
            probes
        });
        let id = self.regions.len() as u32;
        for granule in granules_of(&region.span) {
            self.granules.entry(granule).or_default().push(id);
        }
        self.regions.push(region);
        self.openings.push(Vec::new());
        let spot_of = |draft: &Draft, block: usize, offset| Spot {
            region: id,
            offset,
            point: Point::start_of(block),
            flags_dead: draft.blocks[block].flags_dead,
        };
        lead_in(self, spot_of(&self.draft, 0, 0));

        let start = self.code.here();
        let emitter = Emitter {
            code: &mut self.code,
            runtime: &self.runtime,
            books: &mut self.books,
            draft: &self.draft,
            place,
            base: self.base,
            region: &mut self.regions[id as usize],
            region_id: id,
            returning: code.arrival(Way::Return, place, u64::MAX),
            progress: Progress::default(),
        };
        let Progress { starts, exits, .. } = emitter.emit(probes.as_deref());
        self.regions[id as usize].code = start..self.code.here();
        let blocks = self.draft.blocks.iter().zip(starts).enumerate();
        let spots = blocks
            .map(|(index, (block, offset))| (block.addresses.start, spot_of(&self.draft, index, offset)));
        self.spots.add_region(place.routine, spots);
        (spot_of(&self.draft, 0, start), exits)
    }

    fn aim_exits(&mut self, exits: Vec<Exit>) {
        for Exit { far, address, approach } in exits {
            let door = self.doors.door(address, approach);
            let target = self.doors.doors[door as usize].entrance.unwrap_or_else(|| self.stub(door));
            self.code.aim(far, target);
            self.doors.link(door, far);
        }
    }
}

/// A region that has its blocks, but no code yet.
fn outline(draft: &Draft, place: &Place) -> Region {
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
            transfer: draft.instructions[block.instructions.clone()]
                .last()
                .map_or(Transfer::Fixed, |last| transfer_of(&last.instruction)),
        }
    });
    let blocks: Vec<_> = blocks.collect();
    let lowest = blocks.iter().map(|block| block.address).min().unwrap_or(0);
    let ends = draft.instructions.iter().map(|decoded| decoded.instruction.next_ip());
    Region {
        routine: place.routine,
        bias: place.bias,
        counted: place.counted,
        checked: place.changeable,
        is_retired: false,
        code: 0..0,
        span: lowest..ends.fold(lowest.saturating_add(1), u64::max),
        marks: Vec::with_capacity(2 * blocks.len()),
        blocks,
        lengths,
        tree: Default::default(),
        chords: Vec::new(),
        inflows: Vec::new(),
        system_calls: Vec::new(),
    }
}
