//! One traced thread, and setting it going from its native state.

use super::native::Native;
use super::stepping::Step;
use crate::hooks::{self, Refusal};
use crate::obstacle::{Hindrance, Obstacle};
use crate::space::{SharedSpace, Space};
use crate::step::{self, Kind, SYSTEM_CALL_BYTES};
use crate::translate::Translator;
use std::sync::Arc;
use whycpu_linux::process::Memory;
use whycpu_linux::ptrace::{Registers, SignalInfo, SystemCall, Tracee};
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
        let mut space = shared.lock();
        space.take_notices(tracee.0);
        let Space { program, translator, .. } = &mut *space;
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
                    });
                    program.summon_notified();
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

/// Whether the thread's `struct rseq` names a sequence.
fn is_in_sequence(tracee: Tracee, memory: &Memory) -> bool {
    tracee.rseq_area().is_some_and(|area| memory.word(area + 8).is_ok_and(|sequence| sequence != 0))
}
