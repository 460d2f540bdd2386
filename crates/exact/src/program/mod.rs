//! One address space and its threads, and what both engines do for them outside translated code.

mod fibers;
mod marking;
mod repeatable;
mod run;
mod seccomp;
mod trap_guard;

pub use repeatable::{Randomness, fix_start};
pub use run::Run;
pub use seccomp::Filter;

use crate::accounting::Tally;
use crate::accounting::calls::Hint;
use crate::accounting::markers::Marker;
use crate::api::Stretch;
use crate::code::{Arrival, Code, Frame, Place, Role, Shape, Way};
use crate::instruction::{self, Special};
use fibers::Fibers;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::time::Instant;
use trap_guard::TrapGuard;
use whycpu_linux::ptrace::{Registers, SystemCall};
use whycpu_profile::Engine;

/// What the threads of one address space have in common, and their counts.
pub struct Program {
    pub run: Arc<Run>,
    pub code: Code,
    /// The entry point of its executable, or 0.
    pub entry: u64,
    /// The unit of that executable.
    pub executable: Option<usize>,
    /// Whether its files' code is known to be as it is on disk.
    pub is_pristine: bool,
    pub tallies: FxHashMap<u32, Tally>,
    /// The seccomp filters that any of its threads is under, beyond whycpu's own.
    pub filters: Vec<Filter>,
    /// Whether `rdtsc` may be a fault in one of its threads.
    pub forbids_clock: bool,
    pub randomness: Randomness,
    pub fibers: Fibers,
    pub trap_guard: TrapGuard,
    /// When [`Self::watch_selection`] last looked.
    pub selection_watched: Instant,
}

impl Program {
    /// Whether its sandbox lets `call` through.
    pub fn allows(&self, call: &SystemCall) -> bool {
        self.filters.iter().all(|filter| filter.allows(call))
    }

    /// Has the tracer stop each of its threads.
    pub fn summon_all(&self) {
        self.run.summon(self.tallies.keys().copied());
    }

    /// Counts the instruction at `address`, and gives its place.
    pub fn count_instruction(&mut self, tid: u32, address: u64) -> Place {
        let place = self.code.place(address);
        if let Some(tally) = self.tallies.get_mut(&tid)
            && tally.count_instruction(&place, address)
            && let Some(path) = &mut tally.path
        {
            let (transfer, length) = instruction::read_transfer(&self.code.memory, address);
            path.run(Stretch { address, bias: place.bias, lengths: &[length], transfer });
        }
        place
    }

    /// Follows an instruction at `from` that led, this `way`, to the state in `registers`.
    pub fn follow(&mut self, tid: u32, way: Way, from: &Place, registers: &Registers) {
        let address = registers.instruction_pointer();
        if way == Way::Jump && from.covers(address) {
            return;
        }
        let place = self.code.new_place(address);
        if way != Way::Jump || place.routine != from.routine {
            let is_from_stub = way == Way::Jump && self.code.registry.routines().is_stub(from.routine);
            self.arrive(tid, Arrival { is_from_stub, ..self.code.arrival(way, &place, address) }, registers);
        }
    }

    /// Follows a jump to a register that stays within the loose code `from`, and so may be a return.
    pub fn follow_return_by_jump(&mut self, tid: u32, from: &Place, registers: &Registers) {
        let address = registers.instruction_pointer();
        if from.shape == Shape::Loose && self.code.place(address).routine == from.routine {
            self.arrive(tid, self.code.return_by_jump(from, address), registers);
        }
    }

    /// Follows the thread, this `way`, from another function to the state in `registers`.
    pub fn go(&mut self, tid: u32, way: Way, registers: &Registers) {
        let place = self.code.place(registers.instruction_pointer());
        self.arrive(tid, self.code.arrival(way, &place, registers.instruction_pointer()), registers);
    }

    /// The same, where that is known to be `arrival`.
    pub fn arrive(&mut self, tid: u32, arrival: Arrival, registers: &Registers) {
        let slot = match arrival.way {
            Way::Return => registers.stack_pointer().wrapping_sub(8),
            Way::Call | Way::Jump => instruction::entry_slot(registers),
        };
        self.arrive_from(tid, arrival, slot as u32, registers);
    }

    /// The same, with the `slot` that [`Calls::arrive`](crate::accounting::calls::Calls::arrive) takes.
    pub fn arrive_from(&mut self, tid: u32, arrival: Arrival, slot: u32, registers: &Registers) {
        if !self.take_over_fiber(tid, arrival, slot, registers)
            && let Some(tally) = self.tallies.get_mut(&tid)
        {
            tally.calls.arrive(arrival, slot, &mut Hint::default());
            // The translator keeps positions of its own, and so has to choose the moment.
            if self.run.options.engine == Engine::Step {
                tally.calls.bound_tree();
            }
        }
    }

    /// The thread starts here, or its new program does, with no open calls.
    pub fn begin(&mut self, tid: u32, registers: &Registers) {
        let frame = Frame {
            arrival: self.code.found_at(registers.instruction_pointer()),
            slot: instruction::entry_slot(registers) as u32,
        };
        if let Some(tally) = self.tallies.get_mut(&tid) {
            // What a selected function starts goes on with its work.
            tally.calls.selects_all |= tally.calls.is_selected();
            tally.calls.reseat(&[frame]);
        }
    }

    /// The thread is found here, in calls that only its stack tells of.
    pub fn rejoin(&mut self, tid: u32, registers: &Registers, may_be_entering: bool) {
        let frames = self.code.open_calls(registers);
        self.reseat(tid, frames, registers, may_be_entering);
    }

    /// The same, with those calls.
    pub fn reseat(&mut self, tid: u32, mut frames: Vec<Frame>, registers: &Registers, may_be_entering: bool) {
        let entered = frames.pop_if(|frame| may_be_entering && frame.arrival.role == Role::Entry);
        if let Some(tally) = self.tallies.get_mut(&tid) {
            tally.calls.reseat(&frames);
        }
        if let Some(frame) = entered {
            self.arrive(tid, Arrival { way: Way::Call, ..frame.arrival }, registers);
        }
    }

    /// Counts the system call at `address`, and gives its place.
    pub fn count_system_call(&mut self, tid: u32, address: u64, number: i64) -> Place {
        let place = self.count_instruction(tid, address);
        if let Some(tally) = self.tallies.get_mut(&tid).filter(|_| place.counted) {
            tally.count_system_call(number);
        }
        place
    }

    /// Counts the `rt_sigreturn` at `address`, made with the stack pointer at `frame`.
    pub fn return_from_signal(&mut self, tid: u32, address: u64, frame: u64, registers: &Registers) {
        self.count_system_call(tid, address, libc::SYS_rt_sigreturn);
        let arrival = self.code.found_at(registers.instruction_pointer());
        if let Some(tally) = self.tallies.get_mut(&tid) {
            tally.calls.leave_signal_frame(
                frame.wrapping_sub(8) as u32,
                arrival,
                instruction::entry_slot(registers) as u32,
            );
        }
    }

    /// Carries out the `special` instruction that `registers` are at. `prepare` sees a marker before it acts.
    pub fn perform(
        &mut self,
        tid: u32,
        special: Special,
        length: u8,
        registers: &mut Registers,
        prepare: impl FnOnce(&mut Tally, &Marker),
    ) {
        let place = self.count_instruction(tid, registers.instruction_pointer());
        let request = special.apply(length, &self.code.memory, registers);
        if let Some(marker) = request.and_then(|request| Marker::read(&self.code.memory, request)) {
            self.mark(tid, marker, prepare);
        }
        if place.switches_goroutine {
            self.rejoin(tid, registers, true);
        } else if special.follows_stack_copy() {
            let frames = self.code.open_calls(registers);
            self.tallies
                .get_mut(&tid)
                .into_iter()
                .for_each(|tally| tally.calls.reseat_on_same_stack(&frames));
        } else {
            self.follow(tid, special.way(), &place, registers);
        }
    }
}
