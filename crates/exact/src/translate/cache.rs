//! The translated code of one address space: making it, finding it, and retiring it.

use super::assembler::{Assembler, Offset};
use super::books::{Books, Errand};
use super::discover::{Draft, Scope};
use super::doors::{Approach, Doors};
use super::emit::{Emitter, Exit, Progress};
use super::entrance::Entrance;
use super::layout::*;
use super::plan::plan;
use super::region::{self, Located, Point, Region};
use super::runtime::Runtime;
use crate::calls::Way;
use crate::code::{Code, Place};
use crate::hooks;
use crate::observer::Transfer;
use crate::step::transfer_of;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;
use whycpu_linux::shared::{Shared, SharedFile};

const MAX_INSTRUCTIONS: usize = 4000;
/// Code that can change is cheaper to translate again in small pieces.
const MAX_CHANGEABLE_INSTRUCTIONS: usize = 400;
/// Room for the last translations before the cache is renewed.
const RESERVE_BYTES: u32 = 8 << 20;
/// Regions are found by their addresses in steps of this many bits.
const GRANULE_BITS: u32 = 14;

/// How translated code tells where its instructions count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Each thread keeps its own contexts. This is the fastest.
    Tree,
    /// Calls and returns are logged in order.
    Calls,
    /// So is every block, and the log's reader chooses which ones count.
    Blocks,
}

/// A place where translated code can be entered with every register native, `r11` aside.
#[derive(Clone, Copy)]
pub struct Spot {
    pub region: u32,
    pub offset: Offset,
    pub point: Point,
    flags_dead: bool,
}

/// What has to be undone when a region is retired.
#[derive(Clone, Copy)]
enum Opening {
    Door(u32),
    Gate { tag: u32, address: u64 },
    Spot(u64),
}

pub struct Cache {
    memory: Shared,
    /// Where it lies in the target.
    pub base: u64,
    pub runtime: Runtime,
    pub mode: Mode,
    pub books: Books,
    /// In order of their place in the cache.
    pub regions: Vec<Region>,
    openings: Vec<Vec<Opening>>,
    spots: FxHashMap<u64, Spot>,
    granules: BTreeMap<u64, Vec<u32>>,
    doors: Doors,
    code: Assembler,
    stubs: Assembler,
    draft: Draft,
}

impl Cache {
    /// A cache in `memory`, which must be blank.
    pub fn new(memory: Shared, base: u64, code: &Code, mode: Mode) -> Self {
        let options = &code.run.options;
        let mut stubs = Assembler::default();
        let runtime = Runtime::assemble(&mut stubs, mode != Mode::Tree, options.tracing.is_some());
        let hooked = hooks::BEFORE.iter().map(|&number| (number, HOOK_BEFORE));
        let hooked = hooked.chain(hooks::after(options).map(|number| (number, HOOK_AFTER)));
        for (number, hook) in hooked.chain([(libc::SYS_rt_sigreturn, HOOK_SIGRETURN)]) {
            memory.write(HOOKS as usize + number as usize, &[hook]);
        }
        let mut cache = Self {
            memory,
            base,
            runtime,
            mode,
            books: Books::new(),
            regions: Vec::new(),
            openings: Vec::new(),
            spots: FxHashMap::default(),
            granules: BTreeMap::new(),
            doors: Doors::default(),
            code: Assembler::default(),
            stubs,
            draft: Draft::new(),
        };
        cache.code.restart(REGIONS);
        cache.publish();
        cache
    }

    /// The same cache in another process's `file`, whose code part `memory` maps.
    pub fn move_to(mut self, file: &SharedFile, memory: Shared) -> std::io::Result<Self> {
        let hooks = HOOKS..HOOKS + 4096;
        for used in [hooks, RUNTIME..self.stubs.here(), REGIONS..self.code.here()] {
            file.copy(&self.memory, used.start as usize..used.end as usize)?;
        }
        self.memory = memory;
        self.doors.fill_table(&self.memory);
        Ok(self)
    }

    pub fn code_bytes(&self) -> usize {
        (self.code.here() - REGIONS) as usize
    }

    pub fn is_nearly_full(&self) -> bool {
        self.code.here() > CODE_BYTES as u32 - RESERVE_BYTES
            || self.stubs.here() > REGIONS - RESERVE_BYTES / 4
            || self.books.are_nearly_full()
    }

    /// The place in the cache of an address in the target.
    pub fn offset_of(&self, address: u64) -> Option<Offset> {
        Some(address.wrapping_sub(self.base))
            .filter(|&offset| offset < CODE_BYTES as u64)
            .map(|offset| offset as Offset)
    }

    pub fn address_of(&self, offset: Offset) -> u64 {
        self.base + u64::from(offset)
    }

    /// The bytes of the instruction at `offset`.
    pub fn instruction_at(&self, offset: Offset) -> [u8; 15] {
        let mut bytes = [0; 15];
        self.memory.read((offset as usize).min(CODE_BYTES - bytes.len()), &mut bytes);
        bytes
    }

    /// The region that holds the code at `offset`, if any does.
    pub fn region_at(&self, offset: Offset) -> Option<(u32, &Region)> {
        let index = self.regions.partition_point(|region| region.code.end <= offset);
        Some((index as u32, self.regions.get(index)?))
    }

    /// Whether `address` lies in a region that is not retired.
    pub fn is_live(&self, address: u64) -> bool {
        self.offset_of(address)
            .and_then(|offset| self.region_at(offset))
            .is_some_and(|(_, region)| !region.is_retired)
    }

    /// Lets a thread that left here come back here, and not to a new region.
    pub fn keep_spot(&mut self, region: u32, located: &Located) {
        let Region { checked, is_retired, .. } = self.regions[region as usize];
        if !checked && !is_retired && self.mode != Mode::Blocks && !self.spots.contains_key(&located.address)
        {
            let spot = Spot { region, offset: located.restart, point: located.point, flags_dead: false };
            self.spots.insert(located.address, spot);
            self.openings[region as usize].push(Opening::Spot(located.address));
        }
    }

    /// Where to enter the translation of `address`.
    pub fn spot(&mut self, code: &mut Code, address: u64) -> Spot {
        if let Some(&spot) = self.spots.get(&address) {
            return spot;
        }
        let place = code.place(address);
        let (spot, exits) = self.translate(code, &place, address, |_, _| {});
        self.aim_exits(exits);
        self.publish();
        spot
    }

    /// The entrance of `door`, which is opened if need be.
    pub fn open_door(&mut self, code: &mut Code, door: u32) -> Offset {
        let super::doors::Door { address, approach, entrance, .. } = self.doors.doors[door as usize];
        entrance.unwrap_or_else(|| {
            let (region, start, exits) = self.add_entrance(code, address, approach, None);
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
            let mut onward = None;
            let (region, start, exits) = self.add_entrance(code, address, approach, Some(&mut onward));
            self.code.aim(onward?, self.doors.first_gate(tag, address));
            self.openings[region as usize].push(Opening::Gate { tag, address });
            self.aim_exits(exits);
            self.publish();
            self.doors.add_gate(&self.memory, tag, address, start, onward?);
            Some(start)
        })
    }

    /// Emits a door's entrance or a gate, and the region behind it if there is none yet.
    fn add_entrance(
        &mut self,
        code: &mut Code,
        address: u64,
        approach: Approach,
        gate: Option<&mut Option<super::assembler::Far>>,
    ) -> (u32, Offset, Vec<Exit>) {
        let place = code.place(address);
        let way = match approach {
            Approach::Call => Some(Way::Call),
            Approach::Return => Some(Way::Return),
            Approach::Jump { from } => (from != Some(place.routine)).then_some(Way::Jump),
            Approach::Leap { from } => (from != place.routine).then_some(Way::Jump),
        };
        let arrival = way.map(|way| code.arrival(way, &place, address));
        let is_gate = gate.is_some();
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
        let (spot, exits) = match self.spots.get(&address).copied() {
            Some(spot) => {
                emit(self, spot);
                self.code.jump().towards(spot.offset);
                (spot, Vec::new())
            }
            None => self.translate(code, &place, address, emit),
        };
        if let Some(onward) = gate {
            *onward = emitted.1;
        }
        (spot.region, emitted.0, exits)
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
        let scope = Scope {
            place,
            near: self.base.saturating_sub(reach)..self.base + reach,
            max_instructions: match (self.is_nearly_full(), place.changeable) {
                (true, _) => 1,
                (_, true) => MAX_CHANGEABLE_INSTRUCTIONS,
                _ => MAX_INSTRUCTIONS,
            },
            is_translated: &|address| self.spots.contains_key(&address),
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
        for (index, &offset) in starts.iter().enumerate() {
            self.spots.entry(self.draft.blocks[index].addresses.start).or_insert(spot_of(
                &self.draft,
                index,
                offset,
            ));
        }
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

    fn stub(&mut self, door: u32) -> Offset {
        *self.doors.doors[door as usize].stub.get_or_insert_with(|| {
            let start = self.stubs.here();
            self.stubs.ask(self.books.errand(Errand::Open(door)), self.runtime.errand);
            start
        })
    }

    /// Copies what was assembled to where the target can run it.
    fn publish(&mut self) {
        for assembler in [&mut self.stubs, &mut self.code] {
            self.memory.write(assembler.origin() as usize, assembler.bytes());
            assembler.restart(assembler.here());
        }
    }

    /// Retires the regions that were made from `range` and are not `spared`, and tells whether there were any.
    pub fn retire_range(&mut self, range: &Range<u64>, spared: impl Fn(&Range<u64>) -> bool) -> bool {
        let nearby = self.granules.range(granules_of(range)).flat_map(|(_, regions)| regions.iter().copied());
        let is_hit = |span: &Range<u64>| span.start < range.end && range.start < span.end && !spared(span);
        let affected: Vec<u32> =
            nearby.filter(|&region| is_hit(&self.regions[region as usize].span)).collect();
        affected.iter().for_each(|&region| self.retire(region));
        !affected.is_empty()
    }

    /// Leads all ways into `region` back to the service. Threads that are in it go on to its next exit.
    pub fn retire(&mut self, id: u32) {
        let region = &mut self.regions[id as usize];
        if std::mem::replace(&mut region.is_retired, true) {
            return;
        }
        for granule in granules_of(&region.span) {
            self.granules.entry(granule).or_default().retain(|&other| other != id);
        }
        let mut openings = std::mem::take(&mut self.openings[id as usize]);
        openings.extend(region.blocks.iter().map(|block| Opening::Spot(block.address)));
        for opening in openings {
            match opening {
                Opening::Door(door) => {
                    self.doors.doors[door as usize].entrance = None;
                    let stub = self.stub(door);
                    self.publish();
                    self.doors.aim(&self.memory, door, stub);
                }
                Opening::Gate { tag, address } => self.doors.remove_gate(&self.memory, tag, address),
                Opening::Spot(address) => {
                    if self.spots.get(&address).is_some_and(|spot| spot.region == id) {
                        self.spots.remove(&address);
                    }
                }
            }
        }
    }
}

fn granules_of(range: &Range<u64>) -> std::ops::RangeInclusive<u64> {
    range.start >> GRANULE_BITS..=range.end.saturating_sub(1).max(range.start) >> GRANULE_BITS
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
