//! One traced thread, and setting it going from its native state.

use super::calling::Call;
use super::mask::Mask;
use super::native::Native;
use super::storm::Storm;
use crate::api::{Hindrance, Obstacle};
use crate::cache::{CodeCache, SharedSpace, Space};
use crate::code::Exposed;
use crate::hooks::Refusal;
use crate::instruction::{self, Kind};
use crate::program::Program;
use crate::stepper::Step;
use std::sync::Arc;
use whycpu_linux::process::Limit;
use whycpu_linux::ptrace::{Interrupted, Registers, SignalInfo, Sleep, Tracee};
use whycpu_profile::{Engine, Id, Process};

pub struct Thread {
    pub tracee: Tracee,
    pub pid: u32,
    pub process: Id<Process>,
    pub space: Arc<SharedSpace>,
    pub motion: Motion,
    /// Whether it is to be let go at its next stop.
    pub is_leaving: bool,
    /// The system call that it is to carry on, unless a handler runs first.
    pub interrupted: Option<Interrupted>,
    /// Why it cannot be counted any further, if that was found at a stop.
    pub obstacle: Option<Obstacle>,
    /// Code that its last system call has exposed, which every address space has to hear of before it goes on.
    pub exposed: Option<Exposed>,
    pub mask: Mask,
    pub storm: Storm,
}

/// What a thread was last set to do.
pub enum Motion {
    /// It is native and will pause. What it runs is not yet known.
    Arriving(Origin),
    /// It is native, and stopped or about to pause.
    Resting,
    /// It was given a signal in this state, and will pause.
    Receiving(Box<Registers>),
    /// It runs translated code, from this address on.
    Translated(u64),
    Stepping(Box<Step>),
    Calling(Box<Call>),
}

/// How a thread came to be traced.
#[derive(Clone, Copy)]
pub enum Origin {
    Executed,
    /// It starts on a stack of its own.
    Spawned,
    Attached {
        sleep: Option<Sleep>,
        /// How many seccomp filters it can have without one that is unknown.
        known_filters: u64,
    },
}

impl Thread {
    pub fn new(
        tracee: Tracee,
        pid: u32,
        process: Id<Process>,
        space: Arc<SharedSpace>,
        motion: Motion,
    ) -> Self {
        let (interrupted, obstacle, exposed, mask, storm) = Default::default();
        Self {
            tracee,
            pid,
            process,
            space,
            motion,
            is_leaving: false,
            interrupted,
            obstacle,
            exposed,
            mask,
            storm,
        }
    }

    pub fn is_translated(&self) -> bool {
        matches!(self.motion, Motion::Translated(_))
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
        let space = &mut *shared.lock();
        space.take_notices(tracee.0);
        let cramped = space.is_cramped.then_some(Obstacle::no_room(Limit::AddressSpace));
        let narrowed = instruction::is_32_bit(registers).then_some(Obstacle::ThirtyTwoBit);
        if let Some(obstacle) = self.obstacle.take().or(cramped).or(narrowed) {
            return Err(obstacle.into());
        }
        if self.restart_call(space, registers)? {
            return Ok(Ok(()));
        }
        let translates = space.program.run.options.engine == Engine::Translate;
        // A hook on the call would let the deferred signal in again, and so for ever.
        let must_step =
            native.must_step || self.mask.has_just_deferred() && is_at_call(&mut space.program, registers);
        if translates
            && !must_step
            && !registers.restarts_system_call()
            && !instruction::traps_itself(registers)
        {
            return self.enter(space, registers).map(Ok);
        }
        loop {
            let address = registers.instruction_pointer();
            let place = space.program.code.place(address);
            let (kind, length) = instruction::read_instruction(&space.program.code, &place, address);
            tracee.set_registers(registers)?;
            match kind {
                // Only `int 0x80` is left to the kernel to repeat.
                _ if registers.restarts_system_call() => {
                    registers.undo_system_call(&registers.current_system_call().unwrap_or_default())
                }
                Kind::Special(special) => {
                    let Space { program, code_cache, .. } = space;
                    program.perform(tracee.0, special, length, registers, |tally, marker| {
                        code_cache
                            .iter_mut()
                            .for_each(|code_cache| code_cache.prepare_for(tracee.0, tally, marker));
                    });
                    program.summon_notified();
                }
                Kind::Restartable => return Err(Obstacle::RestartableSequences.into()),
                #[cfg(target_arch = "aarch64")]
                Kind::Unsteppable => return Err(Obstacle::ExclusiveLoads.into()),
                Kind::SystemCall => match self.begin_call(space, registers)? {
                    Some(outcome) => return Ok(outcome),
                    None => continue,
                },
                kind => {
                    if instruction::traps_itself(registers) {
                        self.restore_trap_action(&mut space.program, 0)?;
                    } else if !translates {
                        self.guard_against_trap(&mut space.program)?;
                    }
                    self.mask.before_step(tracee)?;
                    self.motion = Motion::Stepping(Box::new(Step::begin(tracee, registers, kind)?));
                    return Ok(Ok(()));
                }
            }
        }
    }

    /// Lets it go on in translated code.
    fn enter(&mut self, space: &mut Space, registers: &Registers) -> Result<(), Hindrance> {
        let (tracee, Space { program, code_cache, .. }) = (self.tracee, space);
        let code_cache = match code_cache {
            Some(code_cache) => code_cache,
            None => {
                tracee.set_registers(registers)?;
                code_cache.insert(CodeCache::create(tracee, program, &self.space)?)
            }
        };
        let translated = code_cache.enter(tracee, program, registers, self.mask.deferred())?;
        self.mask.before_run(tracee)?;
        tracee.set_registers(&translated)?;
        self.motion = Motion::Translated(translated.instruction_pointer());
        Ok(tracee.resume(0)?)
    }
}

fn is_at_call(program: &mut Program, registers: &Registers) -> bool {
    let place = program.code.place(registers.instruction_pointer());
    instruction::read_instruction(&program.code, &place, registers.instruction_pointer()).0
        == Kind::SystemCall
}
