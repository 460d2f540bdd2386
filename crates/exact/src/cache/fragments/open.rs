//! Opening ways into translated code.

use super::spots::Spot;
use super::{Cache, Mode, Opening};
use crate::cache::assembler::Offset;
use crate::cache::doors::{Approach, Door};
use crate::cache::entrance::{Builder, Built, Bypass, Entrance, Lead};
use crate::cache::region::Point;
use crate::code::{Arrival, Code, Place, Shape, Way};

impl Cache {
    /// The entrance of `door`, which is opened if need be.
    pub fn open_door(&mut self, code: &mut Code, door: u32) -> Offset {
        let Door { address, approach, entrance, .. } = self.doors.doors[door as usize];
        match (self.bypass(code, door), entrance) {
            (None, Some(entrance)) if self.doors.bypassed(door).is_empty() => entrance,
            (Some((target, _)), Some(entrance)) if self.doors.bypassed(door).contains(&target) => entrance,
            (Some((target, bypass)), _) if self.doors.add_bypass(door, target) => {
                self.open(code, target, approach, Lead::Bypass(bypass))
            }
            // A pointer that keeps changing is left to its stub.
            _ => self.open(code, address, approach, Lead::Door(door)),
        }
    }

    /// If `door` takes calls to a PLT stub, where that leads just now, and the way past it.
    fn bypass(&mut self, code: &mut Code, door: u32) -> Option<(u64, Bypass)> {
        let Door { address, approach, entrance, .. } = self.doors.doors[door as usize];
        if approach != Approach::Call || self.mode != Mode::Tree || code.place(address).shape != Shape::Part {
            return None;
        }
        let stub = self.spot(code, address);
        let region = &self.regions[stub.region as usize];
        let pointer = region.pointer.filter(|_| stub.point == Point::default() && region.counted)?;
        let (instructions, target) = (region.lengths.len() as i32, code.memory.word(pointer).ok()?);
        let otherwise = entrance.unwrap_or_else(|| self.stub(door));
        Some((target, Bypass { door, stub: stub.region, instructions, pointer, otherwise }))
    }

    /// The gate to `address` for transfers with `tag`, which is made if need be.
    pub fn open_gate(&mut self, code: &mut Code, tag: u32, address: u64) -> Option<Offset> {
        let approach = self.books.approach_of(tag)?;
        Some(
            self.doors
                .find_gate(tag, address)
                .unwrap_or_else(|| self.open(code, address, approach, Lead::Gate { tag })),
        )
    }

    /// Makes an entrance, and the region behind it if there is none yet.
    fn open(&mut self, code: &mut Code, address: u64, approach: Approach, lead: Lead) -> Offset {
        let place = code.new_place(address);
        let entrance = entrance(code, &place, address, approach, lead);
        let (spot, built) = match self.spots.find(&self.regions, place.routine, address) {
            Some(spot) => (spot, None),
            None => self.translate(code, &place, address, Some(entrance)),
        };
        self.connect(entrance, spot, built)
    }

    /// Puts `entrance` to use, and gives its start. Unless it is `built`, it is emitted here.
    pub(super) fn connect(&mut self, entrance: Entrance, spot: Spot, built: Option<Built>) -> Offset {
        let region = &mut self.regions[spot.region as usize];
        let Built { start, onward, meter } = built.unwrap_or_else(|| {
            let (potential, flags_dead) = (region.potential(spot.point), spot.flags_dead);
            let (code, books) = (&mut self.code, &mut self.books);
            let built = Builder {
                code,
                runtime: &self.runtime,
                books,
                entrance,
                potential,
                flags_dead,
                is_leaf: false,
            }
            .build();
            self.code.jump().towards(spot.offset);
            built
        });
        region.inflows.extend(meter.map(|meter| (meter, spot.point)));
        self.openings[spot.region as usize].push(Opening::Entrance { entrance, meter });
        if let Lead::Bypass(Bypass { stub, .. }) = entrance.lead {
            self.regions[stub as usize].inflows.extend(meter.map(|meter| (meter, Point::default())));
            self.openings[stub as usize].push(Opening::Entrance { entrance, meter: None });
        }
        self.publish();
        match (entrance.lead, onward) {
            (Lead::Door(door) | Lead::Bypass(Bypass { door, .. }), _) => {
                self.doors.open(&self.memory, door, start)
            }
            (Lead::Gate { tag }, Some(onward)) => {
                self.doors.add_gate(&self.memory, tag, entrance.address, start, onward)
            }
            (Lead::Gate { .. }, None) => {}
        }
        start
    }
}

fn entrance(code: &Code, place: &Place, address: u64, approach: Approach, lead: Lead) -> Entrance {
    let way = match approach {
        Approach::Call => Some(Way::Call),
        Approach::Return => Some(Way::Return),
        Approach::Jump { from } => (from != Some(place.routine)).then_some(Way::Jump),
        Approach::Leap { from, may_return: true } if from == place.routine => {
            let arrival = Some(code.return_by_jump(place, address));
            return Entrance { address, lead, arrival, may_have_switched: true, may_stay: true };
        }
        Approach::Leap { from, .. } => (from != place.routine).then_some(Way::Jump),
    };
    let is_from_stub = match approach {
        Approach::Jump { from: Some(from) } | Approach::Leap { from, .. } => {
            code.registry.routines().is_stub(from)
        }
        _ => false,
    };
    let arrival = way.map(|way| Arrival { is_from_stub, ..code.arrival(way, place, address) });
    Entrance {
        address,
        lead,
        arrival,
        may_have_switched: matches!(approach, Approach::Leap { .. }),
        may_stay: false,
    }
}
