//! The code by which control comes into a region from outside.

use super::assembler::{Assembler, Far, Near, Offset, x86};
use super::books::{Books, Errand, Event};
use super::escape::Escape;
use super::layout::{SPILLED_RAX, SPILLED_RCX};
use super::region::Meter;
use super::runtime::Runtime;
use super::sequences::{Payload, Scratch};
use crate::code::{Arrival, Role, Way};

/// A way into a region.
#[derive(Clone, Copy)]
pub struct Entrance {
    pub address: u64,
    pub lead: Lead,
    /// `None` from within the function.
    pub arrival: Option<Arrival>,
    pub may_have_switched: bool,
    /// Whether it is a jump within the function, unless it has left the running frame.
    pub may_stay: bool,
}

impl Entrance {
    pub fn is_counted_call(&self) -> bool {
        self.arrival.is_some_and(|arrival| arrival.way == Way::Call && arrival.role != Role::Borrowed)
    }

    /// Whether it is anything but a direct jump between two regions of a function.
    pub fn is_from_outside(&self) -> bool {
        self.arrival.is_some() || !matches!(self.lead, Lead::Door(_))
    }
}

/// What leads to an entrance.
#[derive(Clone, Copy)]
pub enum Lead {
    Door(u32),
    /// It is reached with the pair spilled.
    Gate {
        tag: u32,
    },
    Bypass(Bypass),
}

/// A door that takes calls to a PLT stub straight to the stub's target.
#[derive(Clone, Copy)]
pub struct Bypass {
    pub door: u32,
    /// The stub's region, and its length.
    pub stub: u32,
    pub instructions: i32,
    /// The address of its pointer.
    pub pointer: u64,
    /// Where calls go if that leads elsewhere.
    pub otherwise: Offset,
}

/// The code of an entrance.
#[derive(Clone, Copy)]
pub struct Built {
    pub start: Offset,
    /// A gate's jump to the next gate.
    pub onward: Option<Far>,
    /// What counts those who come in.
    pub meter: Option<Meter>,
}

/// Emits an entrance. Nothing may fall into that, and it falls through or must be followed by a jump.
pub struct Builder<'a> {
    pub code: &'a mut Assembler,
    pub runtime: &'a Runtime,
    pub books: &'a mut Books,
    pub entrance: Entrance,
    /// These hold at the place that it leads to.
    pub potential: i32,
    pub flags_dead: bool,
    pub is_leaf: bool,
}

impl Builder<'_> {
    pub fn build(mut self) -> Built {
        let Entrance { address, lead, arrival, may_have_switched, may_stay } = self.entrance;
        let check = self.code.here();
        let (admitted, onward) = match lead {
            Lead::Door(_) => (None, None),
            Lead::Gate { .. } => Some(self.code.gate(address)).unzip(),
            Lead::Bypass(Bypass { pointer, otherwise, .. }) => {
                (Some(self.code.check_pointer(pointer, address, otherwise)), None)
            }
        };
        let (start, meter) = match arrival {
            Some(arrival) if self.runtime.logs_calls => self.logged(admitted, arrival),
            Some(arrival) if may_stay => {
                self.begin(admitted);
                let (has_left, stays) = (self.code.jump_if_frame_is_left(), self.code.jump_near());
                self.code.bind(has_left);
                self.leap(arrival);
                self.local(Some(stays))
            }
            Some(arrival) if may_have_switched => {
                self.begin(admitted);
                let is_tail_call = (arrival.role == Role::Entry).then(|| self.code.jump_if_stack_is_bare());
                self.leap(arrival);
                if is_tail_call.is_none() {
                    return Built { start: check, onward, meter: None };
                }
                self.counted_call(is_tail_call, arrival)
            }
            Some(arrival) if arrival.role != Role::Borrowed => self.counted_call(admitted, arrival),
            Some(Arrival { way: Way::Call, .. }) => self.stub_call(admitted),
            _ => self.local(admitted),
        };
        Built { start: if self.has_pair() { check } else { start }, onward, meter: Some(meter) }
    }

    /// Leaves `arrival` to the service.
    fn leap(&mut self, arrival: Arrival) {
        let address = self.entrance.address;
        let errand = self.books.errand(Errand::Leap { address, arrival }, Escape::to(address));
        self.code.ask(errand, self.runtime.errand_after_spill);
    }

    /// Whether the pair is spilled, and a call's return address is in `RETURN`.
    fn has_pair(&self) -> bool {
        !matches!(self.entrance.lead, Lead::Door(_))
    }

    /// Ends the stubs that come before the entrance proper.
    fn begin(&mut self, admitted: Option<Near>) -> Offset {
        admitted.into_iter().for_each(|admitted| self.code.bind(admitted));
        if let Lead::Bypass(Bypass { instructions, .. }) = self.entrance.lead {
            self.code.add_to_total(instructions, Scratch::of(self.flags_dead, true));
        }
        self.code.here()
    }

    /// Spills what is left of the pair. For a call, leaves the return address in `rax`.
    fn take_pair(&mut self, way: Way) {
        match (way, self.has_pair()) {
            (Way::Call, true) => self.code.put(x86!("mov rax, [r11 + {RETURN}]")),
            (Way::Call, false) => self.code.spill_rcx(),
            (_, true) => self.code,
            (_, false) => self.code.spill_pair(),
        };
    }

    /// The way out for a thread that asks for room in here.
    fn escape(&self, has_rcx: bool) -> Escape {
        Escape {
            address: self.entrance.address,
            repairs: SPILLED_RAX | if has_rcx { SPILLED_RCX } else { 0 },
        }
    }

    fn count(&mut self, has_rax: bool) -> Meter {
        let counter = self.books.counter();
        self.code.count(counter, -self.potential, Scratch::of(self.flags_dead, has_rax));
        Meter::Counter(counter)
    }

    fn local(&mut self, admitted: Option<Near>) -> (Offset, Meter) {
        let start = self.begin(admitted);
        let meter = self.count(self.has_pair());
        if self.has_pair() {
            self.code.restore_pair();
        }
        (start, meter)
    }

    fn counted_call(&mut self, admitted: Option<Near>, arrival: Arrival) -> (Offset, Meter) {
        let flags_dead = self.flags_dead;
        let needs_rcx = self.has_pair() || !flags_dead || arrival.way != Way::Call;
        let site = self.books.call_site(Event::Arrival(arrival), self.potential, self.escape(needs_rcx));
        let finder = self.code.finder(self.runtime, site);
        let start = self.begin(admitted);
        match arrival.way {
            Way::Call => {
                if needs_rcx {
                    self.take_pair(Way::Call);
                }
                self.code
                    .begin_frame()
                    .retry(&finder)
                    .need_frame(&finder, flags_dead)
                    .follow_link(&finder, flags_dead);
                if self.is_leaf {
                    self.books.sites[site as usize].usual_cost = -self.potential as u16;
                    self.code.enter_leaf();
                } else {
                    self.code.redirect().open_frame().set_total(-self.potential);
                }
            }
            way => {
                self.take_pair(way);
                self.code.retry(&finder).follow_link(&finder, flags_dead).redirect();
                self.code.replace_node(flags_dead).set_total(-self.potential);
            }
        }
        self.code.restore_rax();
        if needs_rcx {
            self.code.restore_rcx();
        }
        (start, Meter::Site(site))
    }

    /// A call whose cost stays with the caller.
    fn stub_call(&mut self, admitted: Option<Near>) -> (Offset, Meter) {
        // The site is never counted: it only tells where to escape to.
        let site = self.books.call_site(Event::Stamp, 0, self.escape(true));
        let finder = self.code.finder(self.runtime, site);
        let start = self.begin(admitted);
        self.take_pair(Way::Call);
        self.code.begin_frame().retry(&finder).need_frame(&finder, false);
        self.code.put(x86!("mov eax, [r10 + {FRAME_NODE}]")).open_frame().set_total(0);
        let meter = self.count(true);
        self.code.restore_pair();
        (start, meter)
    }

    fn logged(&mut self, admitted: Option<Near>, arrival: Arrival) -> (Offset, Meter) {
        let turner = self.code.page_turner(self.runtime);
        let start = self.begin(admitted);
        self.take_pair(arrival.way);
        if arrival.way == Way::Call {
            self.code.swap_return_address();
        }
        let site = self.books.site(Event::Arrival(arrival), self.potential);
        self.code.log(self.runtime, Some(turner), Some(site), Payload::StackPointer);
        if arrival.way == Way::Return {
            self.code.put(x86!("lea rsp, [rsp + 8]"));
        }
        self.code.restore_pair();
        (start, Meter::Site(site))
    }
}
