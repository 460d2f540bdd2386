//! Takes a thread from any stop to its native state, and counts what it ran on the way.

use super::attach::first_interruption;
use super::system_calls::Call;
use super::thread::{Origin, Thread, ThreadState};
use crate::api::{Obstacle, TraceError};
use crate::cache::{EndedCall, Recovered, Space};
use crate::code::BranchKind;
use crate::hooks;
use crate::instruction::{SYSTEM_CALL_BYTES, program_counter};
use crate::program::{Filter, Program, fix_start};
use whycpu_address::CacheAddress;
use whycpu_linux::process::Limit;
use whycpu_linux::ptrace::{Cause, Registers, SignalInfo, Stop, Tracee};

/// A stopped thread whose counts are up to date.
pub struct Native {
    pub registers: Registers,
    /// A signal that it is to receive.
    pub signal: Option<SignalInfo>,
    /// Whether translated code has asked for the next instruction to be stepped over.
    pub must_step: bool,
}

impl Thread {
    /// Handles `stop`. Gives `None` if the thread was not done with what it was set to do, and runs again.
    pub fn recover_state(&mut self, stop: Stop) -> Result<Option<Native>, TraceError> {
        let tracee = self.tracee;
        match (&mut self.state, stop) {
            // The trap of the step may be pending, and must not outlive us.
            (ThreadState::Stepping(_), Stop::Paused | Stop::Suspended) => {
                return Ok(tracee.step().map(|()| None)?);
            }
            (ThreadState::Calling(calling), Stop::SystemCall) if !calling.has_entered => {
                (calling.has_entered, self.interrupted, self.storm.is_stalled) = (true, None, false);
                self.mask.restore(tracee)?;
                if self.is_leaving {
                    // This stop has taken the place of the one that was asked for.
                    tracee.interrupt()?;
                }
                return Ok(tracee.run_to_system_call(0).map(|()| None)?);
            }
            _ => {}
        }
        let signal = matches!(stop, Stop::Signal(_)).then(|| tracee.signal_info()).transpose()?;
        let mut native = Native { registers: tracee.registers()?, signal, must_step: false };
        let (tid, is_ending) = (tracee.0, stop == Stop::Exiting);
        if !is_ending
            && (self.is_translated() || matches!(self.state, ThreadState::Arriving(Origin::Attached { .. })))
        {
            tracee.hide_failure(&mut native.registers);
        }
        let space = self.space.clone();
        let space = &mut *space.lock();
        if !self.is_translated() {
            space.take_notices(tid);
            if matches!(self.state, ThreadState::Calling(_)) {
                space.watch_selection();
            }
            space.program.profilers.get_mut(&tid).into_iter().for_each(|profiler| profiler.hold(true));
        }
        match std::mem::replace(&mut self.state, ThreadState::Resting) {
            ThreadState::Resting => {}
            ThreadState::Arriving(origin) => self.arrive(origin, &mut space.program, &mut native.registers),
            ThreadState::Receiving(before) => self.receive(&before, &mut space.program, &native.registers),
            ThreadState::Translated(start) => self.leave_translation(start, space, &mut native, is_ending)?,
            ThreadState::Stepping(step) => {
                step.finish(tracee, &mut space.program, &mut native.registers, &mut native.signal)?;
                if native.signal.is_none() {
                    self.storm.is_stalled = false;
                    space.program.trap_guard.release(tid);
                    self.mask.after_step(tracee)?;
                }
            }
            ThreadState::Calling(calling) if !calling.has_entered => {
                native.registers = calling.restarted_from.unwrap_or(native.registers);
            }
            ThreadState::Calling(calling) => {
                if !self.leave_call(&calling, space, &mut native.registers, is_ending) && !is_ending {
                    // Only the kernel's signal path can repeat a call.
                    tracee.set_registers(&native.registers)?;
                    return self.pause().map(|()| None);
                }
            }
        }
        if let Some(path) = space.program.profilers.get_mut(&tid).and_then(|profiler| profiler.path.as_mut())
        {
            path.stop(program_counter(&native.registers));
        }
        Ok(Some(native))
    }

    /// The thread is met for the first time, or has a new program.
    fn arrive(&mut self, origin: Origin, program: &mut Program, registers: &mut Registers) {
        let tracee = self.tracee;
        match origin {
            Origin::Attached { sleep, known_filters } => {
                let filters =
                    program.code.process.thread_status(tracee.0).map_or(0, |status| status.seccomp_filters);
                if filters > known_filters || tracee.dispatches_system_calls() {
                    program.filters.push(Filter::parse(&[]));
                    self.obstacle = Some(Obstacle::Sandbox);
                } else if is_in_sequence(tracee, program) {
                    self.obstacle = Some(Obstacle::RestartableSequences);
                }
                self.interrupted = first_interruption(tracee, registers, sleep);
                return program.unwind(tracee.0, registers, false);
            }
            Origin::Executed if program.run.options.repeatable => {
                fix_start(program, registers.stack_pointer())
                    .inspect(|&aligned| registers.set_stack_pointer(aligned));
            }
            Origin::Executed | Origin::Spawned => {}
        }
        program.begin(tracee.0, registers);
    }

    /// The thread was given a signal in the state `before`. If its stack has moved, a handler is about to run.
    fn receive(&mut self, before: &Registers, program: &mut Program, registers: &Registers) {
        let tid = self.tracee.0;
        self.storm.is_stalled = true;
        program.trap_guard.release(tid);
        if before.stack_pointer() == registers.stack_pointer() {
            return;
        }
        if let Some(interrupted) = self.interrupted.take() {
            program.count_system_call(
                tid,
                program_counter(before) - SYSTEM_CALL_BYTES,
                interrupted.call().number,
            );
        }
        program.go(tid, BranchKind::Call, registers);
    }

    /// The thread has left the call that it was set to make. Tells whether that is over.
    fn leave_call(
        &mut self,
        calling: &Call,
        space: &mut Space,
        registers: &mut Registers,
        is_ending: bool,
    ) -> bool {
        let Call { address, call, timing, .. } = *calling;
        space.program.trap_guard.release(self.tracee.0);
        if call.number == libc::SYS_rt_sigreturn {
            self.storm.is_stalled = true;
            space.program.return_from_signal(self.tracee.0, address, calling.stack_pointer, registers);
            return true;
        }
        let cause =
            if self.is_leaving || self.tracee.has_signal_due() { Cause::Seen } else { Cause::Unknown };
        self.end_call(space, EndedCall { address, call, cause, timing }, registers, is_ending)
    }

    /// Turns a state in translated code, which the thread entered at `start`, into the native one.
    fn leave_translation(
        &mut self,
        start: u64,
        space: &mut Space,
        native: &mut Native,
        is_ending: bool,
    ) -> Result<(), TraceError> {
        let (tracee, from) = (self.tracee, native.registers.instruction_pointer());
        let Space { program, code_cache: Some(code_cache), .. } = space else {
            return Err(crash(tracee).into());
        };
        self.storm.is_stalled = self.storm.is_stalled && from == start
            || code_cache.is_leaving_handler(tracee.0, CacheAddress(from));
        // A program that single-steps itself is stepped from here on, and has no use for our steps.
        native.signal.take_if(|signal| signal.is_step() && !code_cache.follows_copy(CacheAddress(from)));
        // With alignment checks on, as the JVM has them to tell CPUs apart, the fault may be our own.
        native.must_step = native.signal.take_if(|signal| signal.is_misalignment()).is_some();
        // A fault in copying an argument's string is ours.
        native
            .signal
            .take_if(|signal| signal.fault_address().is_some() && code_cache.copies_text(CacheAddress(from)));
        // So may be one at our `rdtsc`, in a thread that had turned that off before the attach.
        if native
            .signal
            .take_if(|signal| signal.fault_address().is_some() && code_cache.reads_clock(CacheAddress(from)))
            .is_some()
        {
            self.obstacle = hooks::forbid_clock(program).err().map(|refusal| refusal.obstacle);
            code_cache.respect_sandbox(program);
        }
        let recovered =
            code_cache.recover_state(tracee, program, &mut native.registers).ok_or_else(|| crash(tracee))?;
        native
            .signal
            .iter_mut()
            .for_each(|signal| signal.relocate(from, native.registers.instruction_pointer()));
        // The fault comes again if it was not for want of room.
        let lacked_room =
            |address| hooks::stack_lacked_room(program, address, native.registers.stack_pointer());
        if native.signal.take_if(|signal| signal.fault_address().is_some_and(lacked_room)).is_some() {
            (self.obstacle, space.needs_our_room) = (Some(Obstacle::no_room(Limit::AddressSpace)), true);
        }
        match recovered {
            Recovered::Between => {}
            Recovered::BeforeStep => native.must_step = true,
            Recovered::AfterCall(ended) => _ = self.end_call(space, ended, &mut native.registers, is_ending),
        }
        // With a signal at hand, the deferred ones stay blocked, since this one may be deferred too.
        if native.signal.is_none() { Ok(self.mask.restore(tracee)?) } else { Ok(()) }
    }
}

/// Whether the thread's `struct rseq` names a sequence, which it may have begun unseen.
fn is_in_sequence(tracee: Tracee, program: &Program) -> bool {
    tracee
        .rseq_area()
        .is_some_and(|area| program.code.memory.word(area + 8).is_ok_and(|sequence| sequence != 0))
}

/// Natively, a write to where our memory lies would have been a fault. This makes it one, late: a thread that
/// was only let go would wait for us for ever, and no supervisor would start it anew.
fn crash(tracee: Tracee) -> Obstacle {
    let _ = tracee.registers().and_then(|mut registers| {
        registers.set_instruction_pointer(0);
        tracee.set_registers(&registers)
    });
    Obstacle::Lost
}
