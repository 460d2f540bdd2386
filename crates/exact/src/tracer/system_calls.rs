//! A system call that a thread makes from its original place, and the end of any call at a stop.

use super::thread::{Thread, ThreadState};
use crate::api::{Obstacle, TraceError};
use crate::cache::{EndedCall, Space};
use crate::hooks::{self, FollowUp, Refusal};
use crate::instruction::{SYSTEM_CALL_BYTES, program_counter};
use whycpu_address::RunAddress;
use whycpu_linux::process::Limit;
use whycpu_linux::ptrace::{Interrupted, Registers, SystemCall, Timing};

/// A call that a thread has been set to make, up to which it runs.
pub struct Call {
    pub address: RunAddress,
    pub call: SystemCall,
    pub stack_pointer: u64,
    pub timing: Timing,
    pub has_entered: bool,
    /// If it carries on an interrupted call, the program's own registers.
    pub restarted_from: Option<Registers>,
}

impl Thread {
    /// Has it make the call that `registers` are at. `None` if whycpu has made that itself.
    pub(super) fn begin_call(
        &mut self,
        space: &mut Space,
        registers: &mut Registers,
    ) -> Result<Option<Result<(), Refusal>>, TraceError> {
        let (address, call) = (program_counter(registers), registers.coming_system_call());
        if let Some(result) = self.emulate_call(space, &call)? {
            registers.set_instruction_pointer((address + SYSTEM_CALL_BYTES).0);
            registers.set_system_call(&call, result);
            self.finish_call(space, address, &call, registers);
            return Ok(self.obstacle.take().map(|obstacle| Err(obstacle.into())));
        }
        self.show_own_trap_action(&mut space.program, &call)?;
        if let Err(refusal) = hooks::inspect(&mut space.program, self.tracee.0, &call) {
            return Ok(Some(Err(refusal)));
        }
        space.code_cache.iter().for_each(|code_cache| code_cache.respect_sandbox(&space.program));
        let (stack_pointer, timing) = (registers.stack_pointer(), Timing::now());
        let call = Call { address, call, stack_pointer, timing, has_entered: false, restarted_from: None };
        self.run_to_call(space, call).map(|()| Some(Ok(())))
    }

    /// The result of `call` if whycpu has made it in the thread's place, as it does an `mlockall` that would lock its
    /// own memory.
    fn emulate_call(&self, space: &Space, call: &SystemCall) -> Result<Option<i64>, TraceError> {
        let flags = call.arguments[0];
        let locks_all = call.number == libc::SYS_mlockall && flags & libc::MCL_CURRENT as u64 != 0;
        let code_cache = space.code_cache.as_ref().filter(|_| locks_all);
        code_cache.map(|code_cache| code_cache.lock_memory(self.tracee, &space.program, flags)).transpose()
    }

    /// Has it carry on its interrupted call, if it has one. Tells whether it now does.
    pub(super) fn restart_call(
        &mut self,
        space: &mut Space,
        registers: &mut Registers,
    ) -> Result<bool, TraceError> {
        let Some(interrupted) = &self.interrupted else { return Ok(false) };
        let (call, timing) = (interrupted.call(), interrupted.timing());
        let address = program_counter(registers) - SYSTEM_CALL_BYTES;
        let Some(restarting) = interrupted.restart(self.tracee, registers, |call| space.program.allows(call))
        else {
            self.interrupted = None;
            self.finish_call(space, address, &call, registers);
            return Ok(false);
        };
        self.tracee.set_registers(&restarting)?;
        let (stack_pointer, restarted_from) = (registers.stack_pointer(), Some(*registers));
        self.run_to_call(
            space,
            Call { address, call, stack_pointer, timing, has_entered: false, restarted_from },
        )?;
        Ok(true)
    }

    fn run_to_call(&mut self, space: &mut Space, call: Call) -> Result<(), TraceError> {
        self.mask.before_call(self.tracee, call.call.number)?;
        space.program.profilers.get_mut(&self.tracee.0).into_iter().for_each(|profiler| profiler.hold(false));
        self.state = ThreadState::Calling(Box::new(call));
        Ok(self.tracee.run_to_system_call(0)?)
    }

    /// Counts the call at whose end the thread has stopped, unless whycpu has interrupted it. Tells whether it is
    /// over.
    pub(super) fn end_call(
        &mut self,
        space: &mut Space,
        ended: EndedCall,
        registers: &mut Registers,
        is_ending: bool,
    ) -> bool {
        let EndedCall { address, call, cause, timing } = ended;
        if !is_ending {
            self.interrupted = Interrupted::find(self.tracee, registers, call, cause, || timing);
        }
        let is_over = self.interrupted.is_none() && !registers.result_is_restart();
        if is_over && !is_ending {
            self.finish_call(space, address, &call, registers);
        } else if is_over && registers.result() != -i64::from(libc::EINTR) {
            space.program.count_system_call(self.tracee.0, address, call.number);
        }
        is_over
    }

    fn finish_call(
        &mut self,
        space: &mut Space,
        address: RunAddress,
        call: &SystemCall,
        registers: &mut Registers,
    ) {
        let Space { program, code_cache, needs_our_room, .. } = space;
        let our_bytes = code_cache.as_ref().map_or(0, |code_cache| code_cache.mapped_bytes());
        match hooks::review(program, self.tracee.0, call, registers.result(), our_bytes) {
            Some(FollowUp::NoRoom(limit)) => {
                (self.obstacle, *needs_our_room) = (Some(Obstacle::no_room(limit)), true);
                return registers.undo_system_call(call);
            }
            Some(FollowUp::Overdrawn) => {
                (self.obstacle, *needs_our_room) = (Some(Obstacle::no_room(Limit::AddressSpace)), true)
            }
            Some(FollowUp::Exposed(exposed)) => self.exposed = Some(exposed),
            None => {}
        }
        let change = hooks::finish(program, self.tracee.0, address, call, registers);
        if let Some(code_cache) = code_cache {
            code_cache.follow_change(program, change);
        }
    }
}
