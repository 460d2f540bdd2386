//! Takes a thread from any stop to its native state, and counts what it ran on the way.

use super::thread::{Motion, Origin, Thread};
use crate::calls::Way;
use crate::obstacle::{Hindrance, Obstacle};
use crate::program::Program;
use crate::repeatable;
use crate::space::Space;
use crate::step::SYSTEM_CALL_BYTES;
use crate::translate::Translator;
use whycpu_linux::ptrace::{Registers, SignalInfo, Stop, Tracee};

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
    pub fn surface(&mut self, stop: Stop) -> Result<Option<Native>, Hindrance> {
        let tracee = self.tracee;
        match (&mut self.motion, stop) {
            // The trap of the step may be pending, and must not outlive us.
            (Motion::Stepping(_), Stop::Paused | Stop::Suspended) => {
                return Ok(tracee.step().map(|()| None)?);
            }
            (Motion::Calling { has_entered: has_entered @ false, .. }, Stop::SystemCall) => {
                *has_entered = true;
                return Ok(tracee.run_to_system_call(0).map(|()| None)?);
            }
            _ => {}
        }
        let signal = matches!(stop, Stop::Signal(_)).then(|| tracee.signal_info()).transpose()?;
        let mut native = Native { registers: tracee.registers()?, signal, must_step: false };
        if stop != Stop::SystemCall {
            native.registers.hide_interruption();
        }
        let registers = &mut native.registers;
        let (tid, is_ending) = (tracee.0, stop == Stop::Exiting);
        let space = self.space.clone();
        let mut space = space.lock();
        if !matches!(self.motion, Motion::Translated) {
            space.take_notices(tid);
        }
        if matches!(self.motion, Motion::Calling { .. }) {
            space.watch_selection();
        }
        let Space { program, translator, .. } = &mut *space;
        if !matches!(self.motion, Motion::Translated) {
            program.tallies.get_mut(&tid).into_iter().for_each(|tally| tally.hold(true));
        }
        match std::mem::replace(&mut self.motion, Motion::Resting) {
            Motion::Resting | Motion::Calling { has_entered: false, .. } => {}
            Motion::Arriving(origin) => arrive(tid, origin, program, registers),
            Motion::Receiving(before) => receive(tid, &before, program, registers),
            Motion::Translated => {
                let left = translator.as_mut().and_then(|ours| native.leave(ours, tid, program, is_ending));
                left.ok_or_else(|| crash(tracee))?;
            }
            Motion::Stepping(step) => step.finish(tracee, program, &mut native)?,
            Motion::Calling { address, call, stack_pointer, .. } => {
                if call.number == libc::SYS_rt_sigreturn {
                    program.return_from_signal(tid, address, stack_pointer, registers);
                } else if registers.was_cut_short() {
                    // Only the kernel's signal path can repeat the call.
                    if !is_ending {
                        return self.pause().map(|()| None);
                    }
                } else if is_ending {
                    program.count_system_call(tid, address, call.number);
                } else {
                    let change = program.finish_system_call(tid, address, &call, registers);
                    if let Some(translator) = translator {
                        translator.follow_change(program, change);
                    }
                }
            }
        }
        if let Some(path) = program.tallies.get_mut(&tid).and_then(|tally| tally.path.as_mut()) {
            path.stop(native.registers.instruction_pointer());
        }
        Ok(Some(native))
    }
}

/// The thread is met for the first time, or has a new program.
fn arrive(tid: u32, origin: Origin, program: &mut Program, registers: &mut Registers) {
    if origin == Origin::Attached {
        return program.rejoin(tid, registers, false);
    }
    if origin == Origin::Executed
        && program.code.run.options.repeatable
        && let Some(aligned) = repeatable::fix_start(program, registers.stack_pointer())
    {
        registers.set_stack_pointer(aligned);
    }
    program.begin(tid, registers);
}

/// The thread was given a signal in the state `before`. If its stack has moved, a handler is about to run.
fn receive(tid: u32, before: &Registers, program: &mut Program, registers: &Registers) {
    if before.stack_pointer() == registers.stack_pointer() {
        return;
    }
    if let Some(call) = before.current_system_call().filter(|_| before.restarts_system_call()) {
        program.count_system_call(tid, before.instruction_pointer() - SYSTEM_CALL_BYTES, call.number);
    }
    program.go(tid, Way::Call, registers);
}

impl Native {
    /// Turns a state in translated code into the native one. `None` if the thread is lost.
    fn leave(
        &mut self,
        translator: &mut Translator,
        tid: u32,
        program: &mut Program,
        is_ending: bool,
    ) -> Option<()> {
        let from = self.registers.instruction_pointer();
        // A program that single-steps itself is stepped from here on, and has no use for our steps.
        self.signal.take_if(|signal| signal.is_step() && !translator.follows_copy(from));
        // With alignment checks on, as the JVM has them to tell CPUs apart, the fault may be our own.
        let is_misaligned = self.signal.take_if(|signal| signal.is_misalignment()).is_some();
        self.must_step = translator.surface(tid, program, &mut self.registers, is_ending)? || is_misaligned;
        if let Some(signal) = &mut self.signal {
            signal.relocate(from, self.registers.instruction_pointer());
        }
        Some(())
    }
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
