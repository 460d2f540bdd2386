//! One traced thread, and setting it going from its native state.

use super::mask::Mask;
use super::native::Native;
use super::storm::Storm;
use super::system_calls::Call;
use crate::api::{Obstacle, TraceError};
use crate::cache::{CodeCache, SharedSpace, Space};
use crate::code::Exposed;
use crate::hooks::Refusal;
use crate::instruction::{self, Kind, program_counter};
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
    pub state: ThreadState,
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
pub enum ThreadState {
    /// It is in the program's own code and about to stop. Its open calls are not known yet.
    Arriving(Origin),
    /// It is in the program's own code, and stopped or about to stop.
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
        state: ThreadState,
    ) -> Self {
        let (interrupted, obstacle, exposed, mask, storm) = Default::default();
        Self {
            tracee,
            pid,
            process,
            space,
            state,
            is_leaving: false,
            interrupted,
            obstacle,
            exposed,
            mask,
            storm,
        }
    }

    pub fn is_translated(&self) -> bool {
        matches!(self.state, ThreadState::Translated(_))
    }

    /// Marks it to be let go at its next stop if `is_leaving`.
    pub fn leaving(self, is_leaving: bool) -> Self {
        Self { is_leaving, ..self }
    }

    /// Takes it from any stop to a pause before its next instruction.
    pub fn pause(&self) -> Result<(), TraceError> {
        self.tracee.interrupt()?;
        Ok(self.tracee.resume(0)?)
    }

    /// Hands it a signal in its native state. It pauses again before a handler runs.
    pub fn deliver(&mut self, registers: &Registers, signal: &SignalInfo) -> Result<(), TraceError> {
        self.tracee.set_registers(registers)?;
        self.tracee.set_signal_info(signal)?;
        self.state = ThreadState::Receiving(Box::new(*registers));
        self.tracee.interrupt()?;
        Ok(self.tracee.resume(signal.signal())?)
    }

    /// Lets it go on, counted. If that cannot be, it stays stopped in the state that `native` then holds.
    pub fn proceed(&mut self, native: &mut Native) -> Result<Result<(), Refusal>, TraceError> {
        let (tracee, registers) = (self.tracee, &mut native.registers);
        let shared = self.space.clone();
        let space = &mut *shared.lock();
        space.take_notices(tracee.0);
        let lacks_room = space.needs_our_room.then_some(Obstacle::no_room(Limit::AddressSpace));
        let narrowed = instruction::is_32_bit(registers).then_some(Obstacle::ThirtyTwoBit);
        if let Some(obstacle) = self.obstacle.take().or(lacks_room).or(narrowed) {
            return Err(obstacle.into());
        }
        if self.restart_call(space, registers)? {
            return Ok(Ok(()));
        }
        let translates = space.program.run.options.engine == Engine::Translate;
        // Translated code would unblock the deferred signal before this system call, and so never get to make it.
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
            let address = program_counter(registers);
            let info = space.program.code.info_at(address);
            let (kind, length) = instruction::read_instruction(&space.program.code, &info, address);
            tracee.set_registers(registers)?;
            match kind {
                // Only `int 0x80` is left to the kernel to repeat.
                _ if registers.restarts_system_call() => {
                    registers.undo_system_call(&registers.current_system_call().unwrap_or_default())
                }
                Kind::Special(special) => {
                    let Space { program, code_cache, .. } = space;
                    program.perform(tracee.0, special, length, registers, |profiler, marker| {
                        code_cache
                            .iter_mut()
                            .for_each(|code_cache| code_cache.prepare_for(tracee.0, profiler, marker));
                    });
                    program.interrupt_notified();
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
                    let step = Step::begin(tracee, &mut space.program, registers, kind)?;
                    self.state = ThreadState::Stepping(Box::new(step));
                    return Ok(Ok(()));
                }
            }
        }
    }

    /// Lets it go on in translated code.
    fn enter(&mut self, space: &mut Space, registers: &Registers) -> Result<(), TraceError> {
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
        self.state = ThreadState::Translated(translated.instruction_pointer());
        Ok(tracee.resume(0)?)
    }
}

fn is_at_call(program: &mut Program, registers: &Registers) -> bool {
    let info = program.code.info_at(program_counter(registers));
    instruction::read_instruction(&program.code, &info, program_counter(registers)).0 == Kind::SystemCall
}
