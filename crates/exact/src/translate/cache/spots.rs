//! Finds the translation of an address.

use crate::code::RoutineId;
use crate::translate::assembler::Offset;
use crate::translate::region::Point;
use rustc_hash::FxHashMap;

/// A place where translated code can be entered with every register native, `r10` and `r11` aside.
#[derive(Clone, Copy)]
pub struct Spot {
    pub region: u32,
    pub offset: Offset,
    pub point: Point,
    pub flags_dead: bool,
}

#[derive(Default)]
pub struct Spots {
    by_address: FxHashMap<u64, Spot>,
    /// For each routine that has regions, those of its spots that are not yet in `by_address`. Most functions
    /// are only ever entered at the top.
    unlisted: FxHashMap<RoutineId, Vec<(u64, Spot)>>,
}

impl Spots {
    /// The spot at `address`, among those that are listed.
    pub fn get(&self, address: u64) -> Option<Spot> {
        self.by_address.get(&address).copied()
    }

    /// The spot at `address` in `routine`. If there is none, all of the routine's are now listed.
    pub fn find(&mut self, routine: RoutineId, address: u64) -> Option<Spot> {
        self.get(address).or_else(|| {
            self.list(routine);
            self.get(address)
        })
    }

    fn list(&mut self, routine: RoutineId) {
        for (address, spot) in self.unlisted.get_mut(&routine).map(std::mem::take).unwrap_or_default() {
            self.add(address, spot);
        }
    }

    pub fn has_any_in(&self, routine: RoutineId) -> bool {
        self.unlisted.contains_key(&routine)
    }

    pub fn add(&mut self, address: u64, spot: Spot) {
        self.by_address.entry(address).or_insert(spot);
    }

    /// Adds the spots of a region, its entry first.
    pub fn add_region(&mut self, routine: RoutineId, mut spots: Vec<(u64, Spot)>) {
        spots.first().inspect(|&&(address, entry)| self.add(address, entry));
        match self.unlisted.entry(routine).or_default() {
            unlisted if unlisted.is_empty() => *unlisted = spots,
            unlisted => unlisted.append(&mut spots),
        }
    }

    /// Adds spots that take the place of any others at their addresses.
    pub fn replace(&mut self, spots: &[(u64, Spot)]) {
        self.by_address.extend(spots.iter().copied());
    }

    pub fn remove(&mut self, routine: RoutineId, region: u32, address: u64) {
        self.list(routine);
        if self.get(address).is_some_and(|spot| spot.region == region) {
            self.by_address.remove(&address);
        }
    }
}
