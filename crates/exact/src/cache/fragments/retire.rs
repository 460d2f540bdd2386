//! Taking translations out of use when their original changes.

use super::{Cache, Opening, granules_of};
use crate::cache::entrance::{Bypass, Lead};
use std::ops::Range;

impl Cache {
    /// Retires the regions that were made from `range` and are not `spared`, and tells whether there were any.
    pub fn retire_range(&mut self, range: &Range<u64>, spared: impl Fn(&Range<u64>) -> bool) -> bool {
        let nearby = self.granules.range(granules_of(range)).flat_map(|(_, regions)| regions.iter().copied());
        let is_hit = |span: &Range<u64>| span.start < range.end && range.start < span.end && !spared(span);
        let affected: Vec<u32> =
            nearby.filter(|&region| is_hit(&self.regions[region as usize].span)).collect();
        affected.iter().for_each(|&region| self.retire(region));
        !affected.is_empty()
    }

    /// Retires the regions that would step through code which was only missing when they were made.
    pub fn retire_those_with_gaps(&mut self) {
        for id in 0..self.regions.len() {
            if self.regions[id].has_gaps {
                self.retire(id as u32);
            }
        }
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
                Opening::Entrance { entrance, .. } => match entrance.lead {
                    Lead::Door(door) | Lead::Bypass(Bypass { door, .. }) => {
                        let stub = self.stub(door);
                        self.publish();
                        self.doors.shut(&self.memory, door, stub);
                    }
                    Lead::Gate { tag } => self.doors.remove_gate(&self.memory, tag, entrance.address),
                },
                Opening::Spot(address) => self.spots.remove(id, address),
            }
        }
    }
}
