//! State recovery: finds the native state of a thread that was stopped anywhere in the cache.

use super::code_cache::CodeCache;
use super::dispatch::Dispatched;
use super::stop::{EndedCall, Recovered};
use super::thread::ContextTree;
use crate::instruction::SYSTEM_CALL_BYTES;
use crate::program::Program;
use whycpu_address::{CacheAddress, RunAddress};
use whycpu_linux::process::Memory;
use whycpu_linux::ptrace::{Cause, Registers, Timing, Tracee};
use whycpu_translator::layout::{
    EXIT_AFTER_SIGNAL, SIGNAL_R11, SYSCALL_TIME, TARGET, TOP_FRAME, UCONTEXT_R11, UCONTEXT_RIP,
};
use whycpu_translator::{
    CpuState, FragmentId, Gpr, NativePosition, RangeKind, RegisterSet, StopPoint, Surroundings, emulate,
};

/// More than the longest run of added instructions, which logs a full shadow stack.
const MAX_STEPS: usize = 50_000;
const CALL_BYTES: u64 = 5;

impl CodeCache {
    /// Changes `registers`, and those of `tracee`, to what they would be natively, and brings the thread's counts up
    /// to date. `None` if the thread is lost.
    ///
    /// whycpu may be killed at any moment. So the thread always has registers that fit the state of its area.
    pub fn recover_state(
        &mut self,
        tracee: Tracee,
        program: &mut Program,
        registers: &mut Registers,
    ) -> Option<Recovered> {
        let index = *self.index_of_tid.get(&tracee.0)?;
        let translator = &self.fragments.translator;
        if CacheAddress(registers.rip)
            == translator.address_of(translator.routines().kernel_entry) + SYSTEM_CALL_BYTES
        {
            self.threads[index].area.set(Gpr::R11.spill_field(), registers.r11);
            return self.recover_after_system_call(
                index,
                program,
                registers,
                RegisterSet::of(Gpr::RBX),
                Cause::Seen,
            );
        }
        registers.orig_rax = u64::MAX;
        for _ in 0..MAX_STEPS {
            let offset = self.fragments.translator.offset_of(CacheAddress(registers.rip))?;
            let instruction = self.fragments.instruction_at(offset);
            match self.fragments.translator.stop_point(offset, &instruction) {
                StopPoint::Native(fragment, position) => {
                    return self.recover_in_fragment(index, program, registers, fragment, position);
                }
                StopPoint::Waiting => {
                    let recovered = match self.dispatch(index, program)? {
                        Dispatched::Resume => None,
                        left_to_tracer => {
                            Some(self.recover_in_exit(index, program, registers, left_to_tracer)?)
                        }
                    };
                    let (area, translator) = (&self.threads[index].area, &self.fragments.translator);
                    self.count_exit(index, program);
                    area.end_wait();
                    // The thread may have taken it on itself to wake the service, and others rely on that.
                    self.doorbell.wake();
                    if recovered.is_some() {
                        return recovered;
                    }
                    (registers.rip, registers.r11) =
                        (translator.address_of(translator.routines().waiting.end).0, area.anchor().0);
                }
                StopPoint::BeforeSystemCall => {
                    let spilled = RegisterSet::of(Gpr::RCX).with(Gpr::RBX);
                    return self.recover_before_system_call(index, program, registers, spilled);
                }
                StopPoint::BeforeSigreturn => {
                    for (place, field) in [(UCONTEXT_RIP, TARGET), (UCONTEXT_R11, SIGNAL_R11)] {
                        let original = self.threads[index].area.get(field).to_ne_bytes();
                        program
                            .code
                            .memory
                            .write(registers.rsp.wrapping_add_signed(place.into()), &original)
                            .ok()?;
                    }
                    return self.recover_before_system_call(
                        index,
                        program,
                        registers,
                        RegisterSet::of(Gpr::RCX),
                    );
                }
                StopPoint::PointerLoad => take_back_call(tracee, &program.code.memory, registers)?,
                StopPoint::Added => {
                    // If whycpu dies now, the thread runs this instruction again. That is harmless for any one of
                    // ours, but not for any two.
                    let _ = tracee.set_registers(registers);
                    let copies_text = self.fragments.translator.routines().text_copy.contains(&offset);
                    emulate_one(
                        &instruction,
                        LiveSurroundings { tracee, memory: &program.code.memory, copies_text },
                        registers,
                    )?;
                }
            }
        }
        None
    }

    /// Whether the instruction that ends at `address` is a copy of one of the program's.
    pub fn follows_copy(&self, address: CacheAddress) -> bool {
        self.fragments.translator.is_copied(address - 1)
    }

    /// Whether thread `tid`, at `address`, has yet to run anything since a signal's handler returned.
    pub fn is_leaving_handler(&self, tid: u32, address: CacheAddress) -> bool {
        let routines = self.fragments.translator.routines();
        let area = self.index_of_tid.get(&tid).map(|&index| &self.threads[index].area);
        self.fragments.translator.offset_of(address).is_some_and(|offset| {
            (routines.sigreturn_entry..routines.end).contains(&offset)
                || routines.waiting.contains(&offset)
                    && area.is_some_and(|area| area.exit_code() == EXIT_AFTER_SIGNAL)
        })
    }

    /// Whether the instruction at `address` is part of copying a string into the log.
    pub fn copies_text(&self, address: CacheAddress) -> bool {
        let translator = &self.fragments.translator;
        translator.offset_of(address).is_some_and(|offset| translator.routines().text_copy.contains(&offset))
    }

    /// Whether the instruction at `address` is an added `rdtsc` or `rdtscp`.
    pub fn reads_clock(&self, address: CacheAddress) -> bool {
        let translator = &self.fragments.translator;
        translator.offset_of(address).filter(|_| !translator.is_copied(address)).is_some_and(|offset| {
            matches!(self.fragments.instruction_at(offset), [0x0f, 0x31, ..] | [0x0f, 0x01, 0xf9, ..])
        })
    }

    fn recover_in_fragment(
        &mut self,
        index: usize,
        program: &mut Program,
        registers: &mut Registers,
        id: FragmentId,
        position: NativePosition,
    ) -> Option<Recovered> {
        let (profiler, top_frame) = (program.profilers.get_mut(&self.threads[index].tid?)?, registers.r10);
        self.restore_registers(index, registers, position.spilled, position.address);
        let thread = &mut self.threads[index];
        thread.area.set(TOP_FRAME, top_frame);
        if self.fragments.tables().fragment(id).is_leaf() {
            ContextTree::push_leaf_frame(&thread.area);
        }
        thread.leave(&mut self.fragments, profiler, id, position.point);
        self.fragments.keep_entry_point(id, &position);
        if let RangeKind::Repeat { .. } = position.kind {
            thread.interrupt_repeat(profiler, *registers);
        }
        Some(Recovered::Between)
    }

    /// For a thread that waits in an exit which the service had to leave to the tracer.
    fn recover_in_exit(
        &mut self,
        index: usize,
        program: &mut Program,
        registers: &mut Registers,
        dispatched: Dispatched,
    ) -> Option<Recovered> {
        self.threads[index].area.read_saved_registers(registers);
        let Dispatched::NeedsStep(address) = dispatched else {
            return self.recover_after_system_call(
                index,
                program,
                registers,
                RegisterSet::EMPTY,
                Cause::Unknown,
            );
        };
        self.recover_between_fragments(index, program, registers, RegisterSet::EMPTY, address)?;
        Some(Recovered::BeforeStep)
    }

    fn recover_before_system_call(
        &mut self,
        index: usize,
        program: &mut Program,
        registers: &mut Registers,
        spilled: RegisterSet,
    ) -> Option<Recovered> {
        let address = self.system_call_address(index)?;
        self.recover_between_fragments(index, program, registers, spilled, address)
            .map(|()| Recovered::Between)
    }

    /// For a thread that is in a system call, or has just finished one.
    fn recover_after_system_call(
        &mut self,
        index: usize,
        program: &mut Program,
        registers: &mut Registers,
        spilled: RegisterSet,
        cause: Cause,
    ) -> Option<Recovered> {
        let address = self.system_call_address(index)?;
        let following = address + SYSTEM_CALL_BYTES;
        registers.rcx = following.0;
        self.recover_between_fragments(index, program, registers, spilled, following)?;
        let area = &self.threads[index].area;
        let began = self.doorbell.has_clock().then(|| area.get(SYSCALL_TIME));
        let timing = began.map_or_else(Timing::now, |ticks| Timing::since(program.run.time_at(ticks)));
        Some(Recovered::AfterCall(EndedCall { address, call: area.system_call(registers), cause, timing }))
    }

    fn system_call_address(&self, index: usize) -> Option<RunAddress> {
        self.fragments.tables().system_call_address(self.threads[index].area.tag())
    }

    /// For a thread that is natively at `address`, and that the counts take to be in no fragment.
    fn recover_between_fragments(
        &mut self,
        index: usize,
        program: &mut Program,
        registers: &mut Registers,
        spilled: RegisterSet,
        address: RunAddress,
    ) -> Option<()> {
        self.restore_registers(index, registers, spilled, address);
        let thread = &mut self.threads[index];
        thread.catch_up(&mut self.fragments, program.profilers.get_mut(&thread.tid?)?);
        Some(())
    }

    /// Gives the thread the program's values of the stolen and the `spilled` registers, and moves it to `address`.
    fn restore_registers(
        &self,
        index: usize,
        registers: &mut Registers,
        spilled: RegisterSet,
        address: RunAddress,
    ) {
        let thread = &self.threads[index];
        for register in (spilled | RegisterSet::STOLEN).iter() {
            *registers.numbered(register.0) = thread.area.get(register.spill_field());
        }
        registers.rip = address.0;
        thread.tid.inspect(|&tid| _ = Tracee(tid).set_registers(registers));
    }
}

/// Puts a thread that has just made a direct call back before the `call`. It has the program's return address in
/// `rax`, and that is left below the stack in place of the continuation.
fn take_back_call(tracee: Tracee, memory: &Memory, registers: &mut Registers) -> Option<()> {
    let top = registers.rsp;
    (registers.rip, registers.rsp) = (memory.word(top).ok()?.wrapping_sub(CALL_BYTES), top.wrapping_add(8));
    let _ = tracee.set_registers(registers);
    memory.write(top, &registers.rax.to_ne_bytes()).ok()
}

fn emulate_one(
    instruction: &[u8],
    mut surroundings: LiveSurroundings<'_>,
    registers: &mut Registers,
) -> Option<()> {
    let general = std::array::from_fn(|number| *registers.numbered(number as u8));
    let before = CpuState { general, rip: CacheAddress(registers.rip), flags: registers.eflags };
    let after = emulate(instruction, before, &mut surroundings).ok()?;
    after.general.into_iter().zip(0..).for_each(|(value, number)| *registers.numbered(number) = value);
    (registers.rip, registers.eflags) = (after.rip.0, after.flags);
    Some(())
}

/// The memory and the clock of the real target.
struct LiveSurroundings<'a> {
    tracee: Tracee,
    memory: &'a Memory,
    /// If so, the string ends where its memory is gone.
    copies_text: bool,
}

impl Surroundings for LiveSurroundings<'_> {
    fn read(&self, address: u64, bytes: &mut [u8]) -> bool {
        bytes.fill(0);
        self.memory.read(address, bytes).is_ok() || self.copies_text
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> bool {
        self.memory.write(address, bytes).is_ok()
    }

    fn vector(&self, number: u8) -> u64 {
        crate::instruction::low_vector(self.tracee, number).unwrap_or(0)
    }

    fn ticks(&self) -> u64 {
        whycpu_linux::machine::ticks()
    }
}
