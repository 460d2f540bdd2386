//! The code by which control comes into a region from outside.

use super::assembler::{Assembler, Far, Offset, x86};
use super::books::{Books, Event};
use super::region::{Meter, Point, Region};
use super::runtime::Runtime;
use super::sequences::{Payload, Scratch};
use crate::calls::{Arrival, Way};

/// A way into a region. Its code falls through, or must be followed by a jump.
pub struct Entrance {
    /// `None` from within the same function.
    pub arrival: Option<Arrival>,
    /// For a gate, the address that it lets in.
    pub gate: Option<u64>,
    pub point: Point,
    pub flags_dead: bool,
}

impl Entrance {
    /// Gives its start, and a gate's jump to the next gate.
    pub fn emit(
        &self,
        code: &mut Assembler,
        runtime: &Runtime,
        books: &mut Books,
        region: &mut Region,
    ) -> (Offset, Option<Far>) {
        let gate_start = code.here();
        let gate = self.gate.map(|address| code.gate(address));
        let turner = self.arrival.map(|_| code.page_turner(runtime));
        let is_gate = gate.is_some();
        let start = if is_gate { gate_start } else { code.here() };
        let onward = gate.map(|(admitted, onward)| {
            code.bind(admitted);
            onward
        });
        let potential = region.potential(self.point);
        let Some(arrival) = self.arrival else {
            let counter = books.counter();
            let scratch = match (self.flags_dead, is_gate) {
                (true, _) => Scratch::Flags,
                (false, true) => Scratch::Rax,
                (false, false) => Scratch::Nothing,
            };
            code.count(counter, -potential, scratch);
            region.inflows.push((Meter::Counter(counter), self.point));
            if is_gate {
                code.restore_pair();
            }
            return (start, onward);
        };
        match (arrival.way, is_gate) {
            (Way::Call, true) => code.put(x86!("mov rax, [r11 + {RETURN}]")).swap_return_address(),
            (Way::Call, false) => code.spill_rcx().swap_return_address(),
            (_, true) => code,
            (_, false) => code.spill_pair(),
        };
        let site = books.site(Event::Arrival(arrival), potential);
        region.inflows.push((Meter::Site(site), self.point));
        code.log(runtime, turner, Some(site), Payload::StackPointer);
        if arrival.way == Way::Return {
            code.put(x86!("lea rsp, [rsp + 8]"));
        }
        code.restore_pair();
        (start, onward)
    }
}
