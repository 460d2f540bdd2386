//! Keeps a handler of `SIGTRAP` in a process while it is single-stepped, so that it survives whycpu's death.
//!
//! The program's own action is put back whenever the program could tell the difference.

use super::thread::Thread;
use crate::api::TraceError;
use crate::program::Program;
use whycpu_linux::ptrace::SystemCall;
#[cfg(target_arch = "x86_64")]
use whycpu_linux::ptrace::{Error, Trampolines, TrapHandler};

#[cfg(target_arch = "x86_64")]
impl Thread {
    /// Installs the handler before a step, if that can be.
    pub(super) fn guard_against_trap(&self, program: &mut Program) -> Result<(), TraceError> {
        let (guard, code) = (&program.trap_guard, &program.code);
        // A child in `vfork` has actions of its own.
        if guard.handler.is_some()
            || guard.has_failed
            || !guard.holders.is_empty()
            || self.pid != code.process.pid()
        {
            return Ok(());
        }
        let trampolines =
            Trampolines::place(&code.process, &code.memory).filter(|_| program.allows(&TrapHandler::CALL));
        match trampolines.map(|trampolines| TrapHandler::install(self.tracee, &code.memory, trampolines)) {
            Some(Ok(handler)) => program.trap_guard.handler = Some(handler),
            Some(Err(Error::Refused(_))) | None => program.trap_guard.has_failed = true,
            Some(Err(error)) => return Err(error.into()),
        }
        Ok(())
    }

    /// Puts the program's own action back until the thread has got on. Tells whether that took a system call, in
    /// which case the `signal` that the thread was stopped for, unless that is 0, comes again.
    pub(super) fn restore_trap_action(&self, program: &mut Program, signal: i32) -> Result<bool, TraceError> {
        if self.pid != program.code.process.pid() {
            return Ok(false);
        }
        program.trap_guard.release(self.tracee.0);
        program.trap_guard.holders.push(self.tracee.0);
        let Some(handler) = program.trap_guard.handler.take() else { return Ok(false) };
        Ok(handler.remove(self.tracee, &program.code.memory, signal).map(|()| true)?)
    }

    /// Puts the program's own action back if `call` reads or copies it, or may forbid changing it.
    pub(super) fn show_own_trap_action(
        &self,
        program: &mut Program,
        call: &SystemCall,
    ) -> Result<(), TraceError> {
        let matters = match call.number {
            libc::SYS_rt_sigaction => call.arguments[0] as i32 == libc::SIGTRAP,
            libc::SYS_prctl => call.arguments[0] as i32 == libc::PR_SET_SECCOMP,
            libc::SYS_clone | libc::SYS_clone3 => {
                crate::hooks::clone_flags(call, &program.code.memory) & libc::CLONE_THREAD as u64 == 0
            }
            number => {
                [libc::SYS_fork, libc::SYS_vfork, libc::SYS_execve, libc::SYS_execveat, libc::SYS_seccomp]
                    .contains(&number)
            }
        };
        if matters { self.restore_trap_action(program, 0).map(drop) } else { Ok(()) }
    }
}

/// No system call is injected on other architectures.
#[cfg(not(target_arch = "x86_64"))]
impl Thread {
    pub(super) fn guard_against_trap(&self, _: &mut Program) -> Result<(), TraceError> {
        Ok(())
    }

    pub(super) fn restore_trap_action(&self, _: &mut Program, _: i32) -> Result<bool, TraceError> {
        Ok(false)
    }

    pub(super) fn show_own_trap_action(&self, _: &mut Program, _: &SystemCall) -> Result<(), TraceError> {
        Ok(())
    }
}
