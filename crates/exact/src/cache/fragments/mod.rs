//! The translated code of one address space.

mod grow;
mod open;
mod promote;
mod retire;
mod spots;

use super::assembler::{Assembler, Offset};
use super::books::{Books, Errand};
use super::discover::Draft;
use super::doors::{Approach, Door, Doors};
use super::entrance::Entrance;
use super::escape::{self, Escape};
use super::hooks::{self, Hook};
use super::layout::*;
use super::region::{Located, Meter, Point, Region};
use super::runtime::Runtime;
use crate::code::Code;
use spots::{Spot, Spots};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering;
use whycpu_linux::shared::{Shared, SharedFile};

/// Room for the last translations before the cache is renewed.
const RESERVE_BYTES: u32 = 8 << 20;
const POPULATED_BYTES: u32 = 128 << 10;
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

/// What has to be undone when a region is retired.
#[derive(Clone, Copy)]
enum Opening {
    Entrance { entrance: Entrance, meter: Option<Meter> },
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
    spots: Spots,
    granules: BTreeMap<u64, Vec<u32>>,
    doors: Doors,
    code: Assembler,
    stubs: Assembler,
    draft: Draft,
    /// How much of the memory for regions has been given its pages.
    populated: Offset,
}

impl Cache {
    /// A cache in `memory`, which must be blank.
    pub fn new(memory: Shared, base: u64, code: &Code, mode: Mode) -> Self {
        let options = &code.registry.options;
        let mut stubs = Assembler::default();
        let runtime = Runtime::assemble(&mut stubs, mode != Mode::Tree, options.tracing.is_some());
        let mut cache = Self {
            memory,
            base,
            runtime,
            mode,
            books: Books::new(),
            regions: Vec::new(),
            openings: Vec::new(),
            spots: Spots::default(),
            granules: BTreeMap::new(),
            doors: Doors::default(),
            code: Assembler::default(),
            stubs,
            draft: Draft::new(),
            populated: REGIONS,
        };
        cache.code.restart(REGIONS);
        cache.publish();
        cache.hook(hooks::table(options));
        cache
    }

    /// Enters system calls, by their numbers, into the table of hooks.
    pub fn hook(&self, hooks: impl IntoIterator<Item = (i64, Hook)>) {
        for (number, hook) in hooks {
            self.memory.write(HOOKS as usize + number as usize, &[self.runtime.hook_entry(hook)]);
        }
    }

    /// The same cache in another process's `file`, whose code part `memory` maps.
    pub fn move_to(mut self, file: &SharedFile, memory: Shared) -> std::io::Result<Self> {
        let hooks = HOOKS..HOOKS + 4096;
        let site_escapes = SITE_ESCAPES..escape::of_site(self.books.sites.len() as u32);
        let errand_escapes = self.end_of_room()..CODE_BYTES as Offset;
        for used in
            [hooks, RUNTIME..self.stubs.here(), site_escapes, REGIONS..self.code.here(), errand_escapes]
        {
            file.copy(&self.memory, used.start as usize..used.end as usize)?;
        }
        self.memory = memory;
        self.doors.fill_table(&self.memory);
        Ok(self)
    }

    pub fn code_bytes(&self) -> usize {
        (self.code.here() - REGIONS) as usize
    }

    /// Where the room for regions ends.
    fn end_of_room(&self) -> Offset {
        escape::of_errand(self.books.errands.len() as u32)
    }

    pub fn is_nearly_full(&self) -> bool {
        self.code.here() > self.end_of_room() - RESERVE_BYTES
            || self.stubs.here() > SITE_ESCAPES - RESERVE_BYTES / 4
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

    /// The region and point of the call that goes on at the address `continuation`.
    pub fn call_before(&self, continuation: u64) -> Option<(u32, Point)> {
        let offset = self.offset_of(continuation)?;
        let (id, region) = self.region_at(offset)?;
        Some((id, region.point_before(offset)?))
    }

    /// Whether a thread can go on at `address` with nothing more translated.
    pub fn is_entered_at(&self, address: u64) -> bool {
        self.spots.get(address).is_some()
    }

    /// Lets a thread that left here come back here, and not to a new region.
    pub fn keep_spot(&mut self, region: u32, located: &Located) {
        let own = &self.regions[region as usize];
        if !own.checked
            && !own.is_retired
            && !own.is_leaf()
            && self.mode != Mode::Blocks
            && self.spots.get(located.address).is_none()
        {
            let spot = Spot { region, offset: located.restart, point: located.point, flags_dead: false };
            self.spots.add(located.address, spot);
            self.openings[region as usize].push(Opening::Spot(located.address));
        }
    }

    fn stub(&mut self, door: u32) -> Offset {
        let Door { address, approach, ref mut stub, .. } = self.doors.doors[door as usize];
        *stub.get_or_insert_with(|| {
            let start = self.stubs.here();
            let repairs = if approach == Approach::Call { SPILLED_RAX | MID_CALL } else { 0 };
            self.stubs
                .ask(self.books.errand(Errand::Open(door), Escape { address, repairs }), self.runtime.errand);
            start
        })
    }

    /// Copies what was assembled to where the target can run it.
    fn publish(&mut self) {
        // Pages are cheaper in batches, and the target then maps several with each fault.
        if self.code.here() > self.populated {
            let (start, end) = (
                self.code.origin().max(self.populated) & !4095,
                self.code.here().next_multiple_of(POPULATED_BYTES),
            );
            self.memory.populate(start as usize..end as usize);
            self.populated = end;
        }
        for (place, escape) in self.books.escapes.drain(..) {
            self.memory.word(place as usize).store(escape.word(), Ordering::Relaxed);
        }
        for assembler in [&mut self.stubs, &mut self.code] {
            self.memory.write(assembler.origin() as usize, assembler.bytes());
            assembler.restart(assembler.here());
        }
    }
}

fn granules_of(range: &Range<u64>) -> std::ops::RangeInclusive<u64> {
    range.start >> GRANULE_BITS..=range.end.saturating_sub(1).max(range.start) >> GRANULE_BITS
}
