//! The system call that a thread is found in when whycpu interrupts it.

use super::Sleep;
use crate::ptrace::registers::RESTART_UNLESS_HANDLED;
use crate::ptrace::{Registers, SystemCall, Tracee};
use std::time::Instant;

impl Tracee {
    /// The call that a thread with `registers` is at the end of.
    #[cfg(target_arch = "x86_64")]
    pub fn call_at_stop(self, registers: &Registers, _: Option<Sleep>) -> Option<SystemCall> {
        // `int 0x80` has other numbers and arguments, and leaves `rcx` alone.
        registers.current_system_call().filter(|_| registers.rcx == registers.rip)
    }

    /// The call that a thread with `registers` is at the end of. Its result has overwritten its first argument, so
    /// that is known only from its `sleep`, or from a trampoline's frame.
    #[cfg(target_arch = "aarch64")]
    pub fn call_at_stop(self, registers: &Registers, sleep: Option<Sleep>) -> Option<SystemCall> {
        let shown = registers.coming_system_call();
        if super::in_trampoline(self, &mut { *registers }).is_some() {
            return Some(shown);
        }
        let (call, end) = sleep?.call?;
        let is_same =
            (call.number, &call.arguments[1..], end) == (shown.number, &shown.arguments[1..], registers.pc);
        is_same.then_some(call)
    }

    /// Waits until `deadline` for a thread that was just interrupted to stop, and gives its registers. The stop is
    /// still to be reported. A call that has failed with `EINTR` is set to be repeated, in case whycpu is killed
    /// before it gets to that.
    pub fn secure_call(self, deadline: Instant) -> Option<Registers> {
        let mut registers = loop {
            match self.registers() {
                Ok(registers) => break registers,
                Err(_) if Instant::now() < deadline => std::thread::yield_now(),
                Err(_) => return None,
            }
        };
        self.hide_failure(&mut registers);
        Some(registers)
    }

    /// Sets a call that a stop has made fail with `EINTR` to be repeated, on x86-64.
    pub fn hide_failure(self, registers: &mut Registers) {
        let has_failed = cfg!(target_arch = "x86_64") && registers.result() == -i64::from(libc::EINTR);
        if has_failed && self.call_at_stop(registers, None).is_some_and(|call| call.number != libc::SYS_close)
        {
            registers.set_interrupted(RESTART_UNLESS_HANDLED);
            let _ = self.set_registers(registers);
        }
    }
}
