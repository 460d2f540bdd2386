//! One step of a thread in its original code, and counting what it ran.

use crate::api::Hindrance;
use crate::code::Way;
use crate::instruction::{self, Kind};
use crate::program::Program;
use whycpu_linux::ptrace::{Registers, SignalInfo, Tracee};

pub struct Step {
    before: Registers,
    kind: Kind,
}

impl Step {
    /// Sets `tracee` going from `before`, where an instruction of this `kind` lies.
    pub fn begin(tracee: Tracee, before: &Registers, kind: Kind) -> Result<Self, Hindrance> {
        #[cfg(target_arch = "aarch64")]
        if let Kind::Exclusive(sequence) = &kind {
            tracee.set_breakpoints(&sequence.exits).map_err(|error| match error {
                whycpu_linux::ptrace::Error::Refused(_) => crate::api::Obstacle::ExclusiveLoads.into(),
                error => Hindrance::from(error),
            })?;
        }
        match kind {
            #[cfg(target_arch = "aarch64")]
            Kind::Exclusive(_) => tracee.resume(0)?,
            _ => tracee.step()?,
        }
        Ok(Self { before: *before, kind })
    }

    /// Undoes what [`Self::begin`] did to `tracee`, which has stopped with `registers` and perhaps for a `signal`, and counts.
    pub fn finish(
        &self,
        tracee: Tracee,
        program: &mut Program,
        registers: &mut Registers,
        signal: &mut Option<SignalInfo>,
    ) -> Result<(), Hindrance> {
        let was_trapped = signal.is_some_and(|signal| signal.is_step());
        if was_trapped && !instruction::traps_itself(&self.before) {
            *signal = None;
        }
        match &self.kind {
            #[cfg(target_arch = "aarch64")]
            Kind::Exclusive(sequence) => {
                tracee.clear_breakpoints(&sequence.exits)?;
                let mut registers = *registers;
                for pair in sequence.way_to(registers.instruction_pointer()).windows(2) {
                    let place = program.count_instruction(tracee.0, pair[0]);
                    registers.set_instruction_pointer(pair[1]);
                    program.follow(tracee.0, Way::Jump, &place, &registers);
                }
            }
            _ => self.count_instruction(tracee.0, program, registers, was_trapped),
        }
        Ok(())
    }

    fn count_instruction(
        &self,
        tid: u32,
        program: &mut Program,
        registers: &mut Registers,
        was_trapped: bool,
    ) {
        let address = self.before.instruction_pointer();
        let has_moved = registers.instruction_pointer() != address;
        if !(instruction::traps_itself(&self.before) || self.kind == Kind::PopFlags && has_moved) {
            instruction::clear_trap_flag(registers);
        }
        if self.kind == Kind::Repeat {
            let place = program.code.place(address);
            let done = instruction::iterations_left(&self.before)
                .wrapping_sub(instruction::iterations_left(registers));
            if let Some(tally) = program.tallies.get_mut(&tid).filter(|_| place.counted) {
                tally.count_iterations(place.routine, done);
            }
        }
        // A jump may lead to itself. A call made with `int 0x80` may have been interrupted.
        if (has_moved || was_trapped && self.kind != Kind::Repeat) && !registers.restarts_system_call() {
            let place = program.count_instruction(tid, address);
            let way = match self.kind {
                Kind::Call => Way::Call,
                Kind::Return => Way::Return,
                _ => Way::Jump,
            };
            program.follow(tid, way, &place, registers);
            if self.kind == Kind::JumpToRegister {
                program.follow_return_by_jump(tid, &place, registers);
            }
            if self.kind == Kind::PushFlags && !instruction::traps_itself(&self.before) {
                instruction::hide_trap_flag(&program.code.memory, registers);
            }
        }
    }
}
