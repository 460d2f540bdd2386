//! One address space and its threads, and what both engines do for them outside translated code.

mod client_requests;
mod descriptors;
mod fibers;
mod marking;
mod printf;
mod repeatable;
mod run;
mod scripts;
mod seccomp;
mod trap_guard;
mod values;

pub use repeatable::{Randomness, fix_start};
pub use run::Run;
pub use seccomp::Filter;

use crate::accounting::ThreadProfiler;
use crate::accounting::calls::LinkCache;
use crate::accounting::costs::CostEvent;
use crate::accounting::markers::Marker;
use crate::api::InstructionRun;
use crate::code::{Arrival, BranchAddress, BranchKind, Code, CodeInfo, OpenCall, Role, RoutineKind};
use crate::instruction::{self, Special, program_counter};
use descriptors::Descriptors;
use fibers::Fibers;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::time::Instant;
use trap_guard::TrapGuard;
use whycpu_address::RunAddress;
use whycpu_linux::ptrace::{Registers, SystemCall};
use whycpu_profile::Engine;
use whycpu_simulator::EventCounts;

/// What the threads of one address space have in common, and their counts.
pub struct Program {
    pub run: Arc<Run>,
    pub code: Code,
    /// The entry point of its executable, or 0 if that is unknown.
    pub entry: RunAddress,
    /// The module of its executable.
    pub executable: Option<usize>,
    /// Whether its files' code is known to be as it is on disk.
    pub code_matches_files: bool,
    pub profilers: FxHashMap<u32, ThreadProfiler>,
    /// The seccomp filters that any of its threads is under, beyond whycpu's own.
    pub filters: Vec<Filter>,
    /// Whether `rdtsc` may be a fault in one of its threads.
    pub forbids_clock: bool,
    pub randomness: Randomness,
    pub fibers: Fibers,
    pub descriptors: Descriptors,
    pub trap_guard: TrapGuard,
    /// When [`Self::watch_selection`] last looked.
    pub selection_watched: Instant,
}

/// An instruction that has been counted.
pub struct Executed {
    pub address: RunAddress,
    pub info: CodeInfo,
}

impl Program {
    /// Whether its sandbox lets `call` through.
    pub fn allows(&self, call: &SystemCall) -> bool {
        self.filters.iter().all(|filter| filter.allows(call))
    }

    /// Tells the collector whether its allocations were counted.
    pub fn report_allocator(&self) {
        let image =
            self.executable.and_then(|module_id| self.code.registry.routines().image(module_id).cloned());
        let name = image.as_ref().map_or("a program", |image| image.module_name());
        self.run.collector().allocators.add(name, self.code.knows_allocator());
    }

    /// Has the tracer stop each of its threads.
    pub fn interrupt_all(&self) {
        self.run.interrupt(self.profilers.keys().copied());
    }

    /// Counts one execution of the instruction at `address`.
    pub fn count_instruction(&mut self, tid: u32, address: RunAddress) -> Executed {
        let info = self.code.info_at(address);
        if let Some(profiler) = self.profilers.get_mut(&tid)
            && profiler.count_instruction(&info, address)
            && let Some(path) = &mut profiler.path
        {
            let (transfer, length) = instruction::read_transfer(&self.code.memory, address);
            path.run(InstructionRun { address, bias: info.bias, lengths: &[length], transfer });
        }
        Executed { address, info }
    }

    /// Follows the instruction `from`, which has led to the state in `registers` by this kind of `branch`.
    pub fn follow(&mut self, tid: u32, branch: BranchKind, from: &Executed, registers: &Registers) {
        let Executed { info: from, address: origin } = from;
        let address = program_counter(registers);
        if branch == BranchKind::Jump && from.covers(address) {
            return;
        }
        if branch == BranchKind::Return && from.is_evaluator {
            self.leave_evaluator(tid, registers.stack_pointer().wrapping_sub(8) as u32);
        }
        let info = self.code.refreshed_info_at(address);
        if branch != BranchKind::Jump || info.routine != from.routine {
            let is_from_stub =
                branch == BranchKind::Jump && self.code.registry.routines().is_stub(from.routine);
            // Translated code does not note where its returns lie.
            let from = match branch {
                BranchKind::Call | BranchKind::Jump => BranchAddress::of(from.linked(*origin)),
                BranchKind::Return => BranchAddress::UNKNOWN,
            };
            self.arrive(
                tid,
                Arrival { is_from_stub, from, ..self.code.arrival(branch, &info, address) },
                registers,
            );
        }
    }

    /// Follows a jump to a register that stays within the unnamed code `from`, and so may be a return.
    pub fn follow_return_by_jump(&mut self, tid: u32, from: &CodeInfo, registers: &Registers) {
        let address = program_counter(registers);
        if from.kind == RoutineKind::Unnamed && self.code.info_at(address).routine == from.routine {
            self.arrive(tid, self.code.return_by_jump(from, address), registers);
        }
    }

    /// Follows a `branch` that no instruction has made, such as the call of a signal handler.
    pub fn go(&mut self, tid: u32, branch: BranchKind, registers: &Registers) {
        let info = self.code.info_at(program_counter(registers));
        self.arrive(tid, self.code.arrival(branch, &info, program_counter(registers)), registers);
    }

    /// Follows `arrival`, which has led to the state in `registers`.
    pub fn arrive(&mut self, tid: u32, arrival: Arrival, registers: &Registers) {
        let slot = match arrival.branch {
            BranchKind::Return => registers.stack_pointer().wrapping_sub(8),
            BranchKind::Call | BranchKind::Jump => instruction::entry_slot(registers),
        };
        self.arrive_from(tid, arrival, slot as u32, registers);
    }

    /// As [`Self::arrive`], where the frame's `slot` does not follow from the stack pointer.
    pub fn arrive_from(&mut self, tid: u32, arrival: Arrival, slot: u32, registers: &Registers) {
        self.read_arguments(tid, arrival, registers);
        if !self.take_over_fiber(tid, arrival, slot, registers)
            && let Some(profiler) = self.profilers.get_mut(&tid)
        {
            profiler.calls.arrive(arrival, slot, &mut LinkCache::default());
            if let Some(allocator) = arrival.request() {
                profiler.count_request(
                    allocator.requested_bytes(|index| instruction::argument(registers, index)),
                );
            }
            // The code cache keeps cursors of its own, so there it chooses when to fold.
            if self.run.options.engine == Engine::Step {
                profiler.calls.fold_if_crowded();
            }
            if arrival.enters_evaluator() {
                self.enter_evaluator(tid, registers);
            }
        }
    }

    /// The thread starts here, or its new program does, with no open calls.
    pub fn begin(&mut self, tid: u32, registers: &Registers) {
        let frame = OpenCall {
            arrival: self.code.found_at(program_counter(registers)),
            slot: instruction::entry_slot(registers) as u32,
            script_frame: None,
        };
        if let Some(profiler) = self.profilers.get_mut(&tid) {
            // What a selected function starts goes on with its work.
            profiler.calls.selects_all |= profiler.calls.is_selected();
            profiler.calls.replace_stack(&[frame]);
            profiler.simulator.iter_mut().for_each(|simulator| simulator.reset());
        }
    }

    /// Reads the open calls of a thread from its stack. If it `may_be_entering` a function, that counts as a call.
    pub fn unwind(&mut self, tid: u32, registers: &Registers, may_be_entering: bool) {
        let frames = self.code.open_calls(registers);
        self.replace_stack(tid, frames, registers, may_be_entering);
        // The innermost evaluator may be yet to link its frame, so they are read again at its next bytecode.
        self.read_script_frames(tid);
    }

    /// As [`Self::unwind`], with the `frames` that have been read.
    pub fn replace_stack(
        &mut self,
        tid: u32,
        mut frames: Vec<OpenCall>,
        registers: &Registers,
        may_be_entering: bool,
    ) {
        let entered = frames.pop_if(|frame| may_be_entering && frame.arrival.role == Role::Entry);
        if let Some(profiler) = self.profilers.get_mut(&tid) {
            profiler.calls.replace_stack(&frames);
        }
        if let Some(frame) = entered {
            self.arrive(tid, Arrival { branch: BranchKind::Call, ..frame.arrival }, registers);
        }
    }

    /// Counts the system call at `address`, as an instruction and as an event.
    pub fn count_system_call(&mut self, tid: u32, address: RunAddress, number: i64) -> Executed {
        let executed = self.count_instruction(tid, address);
        self.simulate_fetch(tid, &executed, instruction::SYSTEM_CALL_BYTES as u8);
        self.count_event(tid, &executed.info, address, CostEvent::SystemCall(number));
        executed
    }

    /// Simulates the fetch of an instruction of this `length`, which whycpu or the kernel has carried out.
    fn simulate_fetch(&mut self, tid: u32, Executed { address, info }: &Executed, length: u8) {
        if let Some(profiler) = self.profilers.get_mut(&tid)
            && let Some(simulator) = &mut profiler.simulator
        {
            let mut events = EventCounts::default();
            events.add(simulator.fetch(address.0, length), 1);
            profiler.count_simulated(info.routine, info.linked(*address), &events);
        }
    }

    /// Counts an `event` of the instruction at `address`.
    pub fn count_event(&mut self, tid: u32, info: &CodeInfo, address: RunAddress, event: CostEvent) {
        if let Some(profiler) = self.profilers.get_mut(&tid).filter(|_| info.counted) {
            profiler.count_event(info.routine, info.linked(address), event);
        }
    }

    /// Counts the `rt_sigreturn` at `address`, made with the stack pointer at `frame`.
    pub fn return_from_signal(&mut self, tid: u32, address: RunAddress, frame: u64, registers: &Registers) {
        self.count_system_call(tid, address, libc::SYS_rt_sigreturn);
        let arrival = self.code.found_at(program_counter(registers));
        if let Some(profiler) = self.profilers.get_mut(&tid) {
            profiler.calls.leave_signal_frame(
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
        prepare: impl FnOnce(&mut ThreadProfiler, &Marker),
    ) {
        let executed = self.count_instruction(tid, program_counter(registers));
        self.simulate_fetch(tid, &executed, length);
        let request = special.apply(length, &self.code.memory, registers);
        if let Some(answer) = request.and_then(|request| self.serve(tid, request, prepare)) {
            instruction::answer_request(registers, answer);
        }
        if executed.info.switches_goroutine {
            self.unwind(tid, registers, true);
        } else if special.follows_stack_copy() {
            let frames = self.code.open_calls(registers);
            self.profilers
                .get_mut(&tid)
                .into_iter()
                .for_each(|profiler| profiler.calls.replace_inner_calls(&frames));
        } else {
            self.follow(tid, special.branch(), &executed, registers);
        }
    }
}
