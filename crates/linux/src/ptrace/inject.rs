//! Making a stopped thread run system calls for us, without changing its memory.

use super::{Error, Registers, Result, Stop, Tracee};
use std::io;

/// A stopped thread that is lent to whycpu. It takes no signals until [`Injection::finish`].
pub struct Injection {
    tracee: Tracee,
    instruction: u64,
    registers: Registers,
    mask: u64,
}

impl Injection {
    /// Borrows `tracee`, whose memory has a `syscall` instruction at `instruction`. The thread must be
    /// outside the kernel's system-call path: paused, or stopped for a signal, which this discards.
    pub fn begin(tracee: Tracee, instruction: u64) -> Result<Self> {
        let injection =
            Self { tracee, instruction, registers: tracee.registers()?, mask: tracee.signal_mask()? };
        tracee.set_signal_mask(u64::MAX)?;
        Ok(injection)
    }

    /// Runs one system call.
    pub fn call(&self, number: i64, arguments: &[u64]) -> Result<u64> {
        let mut call = self.registers;
        (call.rip, call.rax, call.orig_rax) = (self.instruction, number as u64, u64::MAX);
        for (register, &value) in [7, 6, 2, 10, 8, 9].into_iter().zip(arguments) {
            *call.numbered(register) = value;
        }
        self.tracee.set_registers(&call)?;
        self.tracee.pass_system_call()?;
        match self.tracee.registers()?.rax.cast_signed() {
            errno @ -4095..0 => Err(io::Error::from_raw_os_error(-errno as i32).into()),
            result => Ok(result.cast_unsigned()),
        }
    }

    /// Gives the thread back as it was, paused, with any restart of a system call still to come.
    pub fn finish(self) -> Result<()> {
        self.tracee.pause_again()?;
        self.tracee.set_registers(&self.registers)?;
        self.tracee.set_signal_mask(self.mask)
    }
}

impl Tracee {
    /// Runs the `syscall` instruction that the thread is at. Its signals should be blocked.
    pub fn pass_system_call(self) -> Result<()> {
        let (mut stops, mut signal) = (0, 0);
        while stops < 2 {
            self.run_to_system_call(std::mem::take(&mut signal))?;
            match self.wait()? {
                Stop::SystemCall => stops += 1,
                Stop::Paused | Stop::Suspended => {}
                // It cannot be blocked. Once delivered, the kernel renews the stop when we let go.
                Stop::Signal(libc::SIGSTOP) => signal = libc::SIGSTOP,
                other => return Err(Error::Overtaken(other)),
            }
        }
        Ok(())
    }

    /// Takes the thread from any stop to a pause just before its next instruction.
    pub fn pause_again(self) -> Result<()> {
        self.interrupt()?;
        self.resume(0)?;
        match self.wait()? {
            Stop::Paused | Stop::Suspended => Ok(()),
            other => Err(Error::Overtaken(other)),
        }
    }
}
