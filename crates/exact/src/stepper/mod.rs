//! One step of a thread in its original code, and counting what it ran.

#[cfg(target_arch = "x86_64")]
mod simulation;

use crate::accounting::costs::CostEvent;
use crate::api::TraceError;
use crate::code::BranchKind;
use crate::instruction::{self, Kind, program_counter};
use crate::program::Program;
use whycpu_linux::ptrace::{Registers, SignalInfo, Tracee};

pub struct Step {
    before: Registers,
    kind: Kind,
    #[cfg(target_arch = "x86_64")]
    simulated: Option<simulation::SimulatedStep>,
}

impl Step {
    /// Sets `tracee` going from `before`, where an instruction of this `kind` lies.
    #[cfg_attr(target_arch = "aarch64", expect(unused_variables, reason = "nothing is simulated there"))]
    pub fn begin(
        tracee: Tracee,
        program: &mut Program,
        before: &Registers,
        kind: Kind,
    ) -> Result<Self, TraceError> {
        #[cfg(target_arch = "x86_64")]
        let simulated = simulation::SimulatedStep::prepare(tracee, program, before);
        #[cfg(target_arch = "aarch64")]
        if let Kind::Exclusive(sequence) = &kind {
            tracee.set_breakpoints(&sequence.exits).map_err(|error| match error {
                whycpu_linux::ptrace::Error::Refused(_) => crate::api::Obstacle::ExclusiveLoads.into(),
                error => TraceError::from(error),
            })?;
        }
        match kind {
            #[cfg(target_arch = "aarch64")]
            Kind::Exclusive(_) => tracee.resume(0)?,
            _ => tracee.step()?,
        }
        Ok(Self {
            before: *before,
            kind,
            #[cfg(target_arch = "x86_64")]
            simulated,
        })
    }

    /// Undoes what [`Self::begin`] did to `tracee`, which has stopped with `registers`, and counts.
    /// Takes the `signal` away if it is only the trap of the step.
    pub fn finish(
        &self,
        tracee: Tracee,
        program: &mut Program,
        registers: &mut Registers,
        signal: &mut Option<SignalInfo>,
    ) -> Result<(), TraceError> {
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
                    let executed = program.count_instruction(tracee.0, whycpu_address::RunAddress(pair[0]));
                    registers.set_instruction_pointer(pair[1]);
                    program.follow(tracee.0, BranchKind::Jump, &executed, &registers);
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
        let address = program_counter(&self.before);
        let has_moved = program_counter(registers) != address;
        if !(instruction::traps_itself(&self.before) || self.kind == Kind::PopFlags && has_moved) {
            instruction::clear_trap_flag(registers);
        }
        let mut repeated = None;
        if let Kind::Repeat { element_bytes, counter_mask } = self.kind {
            let done = instruction::iterations_left(&self.before)
                .wrapping_sub(instruction::iterations_left(registers));
            let (info, iterations) = (program.code.info_at(address), done & counter_mask);
            program.count_event(tid, &info, address, CostEvent::Repeat { iterations, element_bytes });
            repeated = Some(iterations);
        }
        // A jump may lead to itself. A call made with `int 0x80` may have been interrupted.
        let is_done = (has_moved || was_trapped && repeated.is_none()) && !registers.restarts_system_call();
        #[cfg(target_arch = "x86_64")]
        if let Some(step) = self.simulated.as_ref().filter(|_| is_done || repeated.is_some()) {
            step.finish(tid, program, [&self.before, registers], repeated);
        }
        if is_done {
            let executed = program.count_instruction(tid, address);
            let branch = match self.kind {
                Kind::Call => BranchKind::Call,
                Kind::Return => BranchKind::Return,
                _ => BranchKind::Jump,
            };
            program.follow(tid, branch, &executed, registers);
            if self.kind == Kind::JumpToRegister {
                program.follow_return_by_jump(tid, &executed.info, registers);
            }
            if matches!(self.kind, Kind::JumpToRegister | Kind::JumpThroughMemory)
                && program.code.dispatches(&executed.info, program_counter(registers))
            {
                program.follow_script(tid);
            }
            if self.kind == Kind::PushFlags && !instruction::traps_itself(&self.before) {
                instruction::hide_trap_flag(&program.code.memory, registers);
            }
        }
    }
}
