//! Finds the translation of an address.

use crate::cache::assembler::Offset;
use crate::cache::region::{Point, Region};
use crate::code::RoutineId;
use rustc_hash::FxHashMap;

/// A place where translated code can be entered with every register native, `r10` and `r11` aside.
#[derive(Clone, Copy)]
pub struct Spot {
    pub region: u32,
    pub offset: Offset,
    pub point: Point,
    pub flags_dead: bool,
}

impl Spot {
    pub fn of_block(regions: &[Region], region: u32, block: usize) -> Self {
        let Region { blocks, starts, .. } = &regions[region as usize];
        Self {
            region,
            offset: starts[block],
            point: Point::start_of(block),
            flags_dead: blocks[block].flags_dead,
        }
    }
}

#[derive(Default)]
pub struct Spots {
    by_address: FxHashMap<u64, Spot>,
    /// For each routine that has regions, those that are not yet wholly in `by_address`. Most functions are
    /// only ever entered at the top.
    unlisted: FxHashMap<RoutineId, Vec<u32>>,
}

impl Spots {
    /// The spot at `address`, among those that are listed.
    pub fn get(&self, address: u64) -> Option<Spot> {
        self.by_address.get(&address).copied()
    }

    /// The spot at `address` in `routine`. If there is none, all of the routine's are now listed.
    pub fn find(&mut self, regions: &[Region], routine: RoutineId, address: u64) -> Option<Spot> {
        self.get(address).or_else(|| {
            let unlisted = self.unlisted.get_mut(&routine).map(std::mem::take)?;
            for region in unlisted.into_iter().filter(|&region| !regions[region as usize].is_retired) {
                spots_of(regions, region).for_each(|(address, spot)| self.add(address, spot));
            }
            self.get(address)
        })
    }

    pub fn has_any_in(&self, routine: RoutineId) -> bool {
        self.unlisted.contains_key(&routine)
    }

    pub fn add(&mut self, address: u64, spot: Spot) {
        self.by_address.entry(address).or_insert(spot);
    }

    pub fn add_region(&mut self, regions: &[Region], region: u32) {
        spots_of(regions, region).take(1).for_each(|(address, entry)| self.add(address, entry));
        self.unlisted.entry(regions[region as usize].routine).or_default().push(region);
    }

    /// Adds a region whose spots take the place of any others at their addresses.
    pub fn replace(&mut self, regions: &[Region], region: u32) {
        for (address, spot) in spots_of(regions, region) {
            self.by_address.entry(address).and_modify(|old| *old = spot);
        }
        self.unlisted.entry(regions[region as usize].routine).or_default().insert(0, region);
    }

    pub fn remove(&mut self, region: u32, address: u64) {
        if self.get(address).is_some_and(|spot| spot.region == region) {
            self.by_address.remove(&address);
        }
    }
}

fn spots_of(regions: &[Region], region: u32) -> impl Iterator<Item = (u64, Spot)> {
    let blocks = regions[region as usize].blocks.iter().enumerate().filter(|(_, block)| block.may_be_entered);
    blocks.map(move |(index, block)| (block.address, Spot::of_block(regions, region, index)))
}
