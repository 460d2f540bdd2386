//! One traced thread: from any stop to its native state, and from there on again.

use super::stepping::Step;
use crate::calls::Way;
use crate::hooks::{self, Refusal};
use crate::obstacle::{Hindrance, Obstacle};
use crate::repeatable;
use crate::space::{SharedSpace, Space};
use crate::step::{self, Kind, SYSTEM_CALL_BYTES};
use crate::translate::Translator;
use std::sync::Arc;
use whycpu_linux::process::Memory;
use whycpu_linux::ptrace::{Registers, SignalInfo, Stop, SystemCall, Tracee};
use whycpu_profile::{Engine, Id, Process};

pub struct Thread {
    pub tracee: Tracee,
    pub pid: u32,
    pub process: Id<Process>,
    pub space: Arc<SharedSpace>,
    pub motion: Motion,
    /// Whether it is to be let go at its next stop.
    pub is_leaving: bool,
    /// Whether it was attached to, and so may have begun a restartable sequence unseen.
    may_be_in_sequence: bool,
}

/// What a thread was last set to do.
pub enum Motion {
    /// It is native and will pause. What it runs is not yet known.
    Arriving(Origin),
    /// It is native, and stopped or about to pause.
    Resting,
    /// It was given a signal in this state, and will pause.
    Receiving(Box<Registers>),
    Translated,
    Stepping(Box<Step>),
    /// It makes a system call from its original place.
    Calling {
        address: u64,
        call: SystemCall,
        stack_pointer: u64,
        has_entered: bool,
    },
}

/// How a thread came to be traced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Executed,
    /// It starts on a stack of its own.
    Spawned,
    Attached,
}

/// A stopped thread whose counts are up to date.
pub struct Native {
    pub registers: Registers,
    /// A signal that it is to receive.
    pub signal: Option<SignalInfo>,
    /// Whether translated code has asked for the next instruction to be stepped over.
    pub must_step: bool,
}

impl Thread {
    pub fn new(
        tracee: Tracee,
        pid: u32,
        process: Id<Process>,
        space: Arc<SharedSpace>,
        motion: Motion,
    ) -> Self {
        let may_be_in_sequence = matches!(motion, Motion::Arriving(Origin::Attached));
        Self { tracee, pid, process, space, motion, is_leaving: false, may_be_in_sequence }
    }

    /// The same thread, to be let go if `is_leaving`.
    pub fn leaving(self, is_leaving: bool) -> Self {
        Self { is_leaving, ..self }
    }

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
        let Native { registers, signal, must_step } = &mut native;
        let (tid, is_ending) = (tracee.0, stop == Stop::Exiting);
        let space = self.space.clone();
        let Space { program, translator, .. } = &mut *space.lock();
        if !matches!(self.motion, Motion::Translated) {
            program.tallies.get_mut(&tid).into_iter().for_each(|tally| tally.hold(true));
        }
        match std::mem::replace(&mut self.motion, Motion::Resting) {
            Motion::Resting | Motion::Calling { has_entered: false, .. } => {}
            Motion::Arriving(Origin::Attached) => program.rejoin(tid, registers, false),
            Motion::Arriving(origin) => {
                if origin == Origin::Executed
                    && program.code.run.options.repeatable
                    && let Some(aligned) = repeatable::fix_start(program, registers.stack_pointer())
                {
                    registers.set_stack_pointer(aligned);
                }
                program.begin(tid, registers);
            }
            Motion::Receiving(before) if before.stack_pointer() != registers.stack_pointer() => {
                if let Some(call) = before.current_system_call().filter(|_| before.restarts_system_call()) {
                    program.count_system_call(
                        tid,
                        before.instruction_pointer() - SYSTEM_CALL_BYTES,
                        call.number,
                    );
                }
                program.go(tid, Way::Call, registers);
            }
            Motion::Receiving(_) => {}
            Motion::Translated => {
                let from = registers.instruction_pointer();
                // A program that single-steps itself is stepped from here on, and has no use for our steps.
                signal.take_if(|signal| {
                    signal.is_step() && !translator.iter().any(|ours| ours.follows_copy(from))
                });
                let found = translator
                    .as_mut()
                    .and_then(|translator| translator.surface(tid, program, registers, is_ending));
                // With alignment checks on, as the JVM has them to tell CPUs apart, the fault may be our own.
                let is_misaligned = signal.take_if(|signal| signal.is_misalignment()).is_some();
                *must_step = found.ok_or_else(|| crash(tracee))? || is_misaligned;
                signal.iter_mut().for_each(|signal| signal.relocate(from, registers.instruction_pointer()));
            }
            Motion::Stepping(step) => step.finish(tracee, program, &mut native)?,
            Motion::Calling { address, call, stack_pointer, .. } => {
                if call.number == libc::SYS_rt_sigreturn {
                    program.return_from_signal(tid, address, stack_pointer, registers);
                } else if registers.result_is_restart() || is_hidden_later(registers) {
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

    /// Takes it from any stop to a pause before its next instruction.
    pub fn pause(&self) -> Result<(), Hindrance> {
        self.tracee.interrupt()?;
        Ok(self.tracee.resume(0)?)
    }

    /// Hands it a signal in its native state. It pauses again before a handler runs.
    pub fn deliver(&mut self, registers: &Registers, signal: &SignalInfo) -> Result<(), Hindrance> {
        self.tracee.set_registers(registers)?;
        self.tracee.set_signal_info(signal)?;
        self.motion = Motion::Receiving(Box::new(*registers));
        self.tracee.interrupt()?;
        Ok(self.tracee.resume(signal.signal())?)
    }

    /// Lets it go on, counted. If that cannot be, it stays stopped in the state that `native` then holds.
    pub fn proceed(&mut self, native: &mut Native) -> Result<Result<(), Refusal>, Hindrance> {
        let (tracee, registers) = (self.tracee, &mut native.registers);
        let shared = self.space.clone();
        let Space { program, translator, .. } = &mut *shared.lock();
        if step::is_32_bit(registers) {
            return Err(Obstacle::ThirtyTwoBit.into());
        }
        if std::mem::take(&mut self.may_be_in_sequence) && is_in_sequence(tracee, &program.code.memory) {
            return Err(Obstacle::RestartableSequences.into());
        }
        let translates = program.code.run.options.engine == Engine::Translate;
        if translates
            && !native.must_step
            && !registers.restarts_system_call()
            && !step::traps_itself(registers)
        {
            let translator = match translator {
                Some(translator) => translator,
                None => translator.insert(Translator::create(tracee, program, &shared)?),
            };
            tracee.set_registers(&translator.dive(tracee, program, registers)?)?;
            self.motion = Motion::Translated;
            return Ok(Ok(tracee.resume(0)?));
        }
        loop {
            let restarts = registers.restarts_system_call();
            let address = registers.instruction_pointer() - if restarts { SYSTEM_CALL_BYTES } else { 0 };
            let place = program.code.place(address);
            let (kind, length) = step::read_instruction(&program.code, &place, address);
            tracee.set_registers(registers)?;
            match kind {
                Kind::Special(special) => {
                    program.perform(tracee.0, special, length, registers, |tally, marker| {
                        translator
                            .iter_mut()
                            .for_each(|translator| translator.prepare_for(tracee.0, tally, marker));
                    })
                }
                Kind::Restartable => return Err(Obstacle::RestartableSequences.into()),
                #[cfg(target_arch = "aarch64")]
                Kind::Unsteppable => return Err(Obstacle::ExclusiveLoads.into()),
                Kind::SystemCall => {
                    let call = registers
                        .current_system_call()
                        .filter(|_| restarts)
                        .unwrap_or(registers.coming_system_call());
                    if let Err(refusal) = hooks::inspect(program, tracee.0, &call) {
                        return Ok(Err(refusal));
                    }
                    translator.iter().for_each(|translator| translator.respect_sandbox(program));
                    program.tallies.get_mut(&tracee.0).into_iter().for_each(|tally| tally.hold(false));
                    self.motion = Motion::Calling {
                        address,
                        call,
                        stack_pointer: registers.stack_pointer(),
                        has_entered: false,
                    };
                    return Ok(Ok(tracee.run_to_system_call(0)?));
                }
                kind => {
                    self.motion = Motion::Stepping(Box::new(Step::begin(tracee, registers, kind)?));
                    return Ok(Ok(()));
                }
            }
        }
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

fn is_hidden_later(registers: &Registers) -> bool {
    let mut copy = *registers;
    copy.hide_interruption()
}

/// Whether the thread's `struct rseq` names a sequence.
fn is_in_sequence(tracee: Tracee, memory: &Memory) -> bool {
    tracee.rseq_area().is_some_and(|area| memory.word(area + 8).is_ok_and(|sequence| sequence != 0))
}
