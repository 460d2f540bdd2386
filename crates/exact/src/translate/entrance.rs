//! The code by which control comes into a region from outside.

use super::assembler::{Assembler, Far, Near, Offset, x86};
use super::books::{Books, Errand, Event};
use super::region::{Meter, Point, Region};
use super::runtime::Runtime;
use super::sequences::{Payload, Scratch};
use crate::calls::{Arrival, Role, Way};

/// A way into a region. Its code falls through, or must be followed by a jump.
pub struct Entrance<'a> {
    pub code: &'a mut Assembler,
    pub runtime: &'a Runtime,
    pub books: &'a mut Books,
    pub region: &'a mut Region,
    pub address: u64,
    pub point: Point,
    pub flags_dead: bool,
    /// A gate is reached with the pair spilled.
    pub is_gate: bool,
}

impl Entrance<'_> {
    /// Gives its start, and a gate's jump to the next gate. `arrival` is `None` from within the function.
    pub fn emit(mut self, arrival: Option<Arrival>, may_have_switched: bool) -> (Offset, Option<Far>) {
        let gate_start = self.code.here();
        let (admitted, onward) = self.is_gate.then(|| self.code.gate(self.address)).unzip();
        let start = match arrival {
            Some(arrival) if self.runtime.logs_calls => self.logged(admitted, arrival),
            Some(_) if may_have_switched => {
                let start = self.begin(admitted);
                self.code.ask(self.books.errand(Errand::Leap(self.address)), self.runtime.errand_after_spill);
                start
            }
            Some(arrival) if arrival.role != Role::Borrowed => self.counted_call(admitted, arrival),
            Some(Arrival { way: Way::Call, .. }) => self.stub_call(admitted),
            _ => self.local(admitted),
        };
        (if self.is_gate { gate_start } else { start }, onward)
    }

    /// Ends the stubs that come before the entrance proper.
    fn begin(&mut self, admitted: Option<Near>) -> Offset {
        admitted.into_iter().for_each(|admitted| self.code.bind(admitted));
        self.code.here()
    }

    /// Spills what is left of the pair. For a call, leaves the return address in `rax`.
    fn take_pair(&mut self, way: Way) {
        match (way, self.is_gate) {
            (Way::Call, true) => self.code.put(x86!("mov rax, [r11 + {RETURN}]")),
            (Way::Call, false) => self.code.spill_rcx(),
            (_, true) => self.code,
            (_, false) => self.code.spill_pair(),
        };
    }

    fn site(&mut self, arrival: Arrival) -> u32 {
        let site = self.books.site(Event::Arrival(arrival), self.region.potential(self.point));
        self.region.inflows.push((Meter::Site(site), self.point));
        site
    }

    fn count(&mut self, has_rax: bool) {
        let counter = self.books.counter();
        self.code.count(counter, -self.region.potential(self.point), Scratch::of(self.flags_dead, has_rax));
        self.region.inflows.push((Meter::Counter(counter), self.point));
    }

    fn local(&mut self, admitted: Option<Near>) -> Offset {
        let start = self.begin(admitted);
        self.count(self.is_gate);
        if self.is_gate {
            self.code.restore_pair();
        }
        start
    }

    fn counted_call(&mut self, admitted: Option<Near>, arrival: Arrival) -> Offset {
        let site = self.site(arrival);
        let finder = self.code.finder(self.runtime, site);
        let start = self.begin(admitted);
        self.take_pair(arrival.way);
        self.code.spill_rdx().top_frame(&finder, arrival.way == Way::Call);
        self.code.follow_link(&finder, self.flags_dead);
        if arrival.way == Way::Call {
            self.code.push_frame()
        } else {
            self.code.replace_node()
        };
        self.code.charge(self.flags_dead).reset_total(self.region.potential(self.point)).restore_trio();
        start
    }

    /// A call whose cost stays with the caller.
    fn stub_call(&mut self, admitted: Option<Near>) -> Offset {
        let finder = self.code.finder(self.runtime, 0);
        let start = self.begin(admitted);
        self.take_pair(Way::Call);
        self.code.spill_rdx().top_frame(&finder, true);
        self.code.put(x86!("mov ecx, [rdx + {FRAME_NODE}]")).push_frame();
        self.count(true);
        self.code.restore_trio();
        start
    }

    fn logged(&mut self, admitted: Option<Near>, arrival: Arrival) -> Offset {
        let turner = self.code.page_turner(self.runtime);
        let start = self.begin(admitted);
        self.take_pair(arrival.way);
        if arrival.way == Way::Call {
            self.code.swap_return_address();
        }
        let site = self.site(arrival);
        self.code.log(self.runtime, Some(turner), Some(site), Payload::StackPointer);
        if arrival.way == Way::Return {
            self.code.put(x86!("lea rsp, [rsp + 8]"));
        }
        self.code.restore_pair();
        start
    }
}
