//! Making a stopped thread run system calls for us, so that it gets back to its own code even if whycpu is killed.

use super::trampoline::{INJECTED_CALL, Trampolines};
use super::{Error, Registers, Result, Stop, Tracee};
use crate::process::{Memory, read_stack, write_stack};
use std::cell::Cell;
use std::io;

const TRAP_FLAG: u64 = 1 << 8;
const RED_ZONE: u64 = 128;
/// What the trampoline takes from the stack: the signal mask, ten registers, and the address to go on at.
const SAVED_WORDS: usize = 12;
/// Room for what the calls point to.
const SCRATCH_WORDS: usize = 8;
const FRAME_BYTES: usize = 8 * (SAVED_WORDS + SCRATCH_WORDS);

/// Where an injected call is made.
#[derive(Clone, Copy, Debug)]
pub enum CallSite {
    /// In the trampoline that restores the thread by itself.
    Trampoline(Trampolines),
    /// At a `syscall` instruction of the target's own, where there is no room for that.
    Instruction(u64),
}

/// A stopped thread that is lent to whycpu. It takes no signals until [`Injection::finish`].
pub struct Injection<'a> {
    tracee: Tracee,
    memory: &'a Memory,
    registers: Registers,
    mask: u64,
    /// The registers with which it starts a call.
    calling: Registers,
    /// What the trampolines and their frame have replaced.
    replaced_code: Option<(Trampolines, Vec<u8>)>,
    replaced_stack: Option<[u8; FRAME_BYTES]>,
    signal: Cell<i32>,
}

impl<'a> Injection<'a> {
    /// Borrows `tracee`, which has `memory`. The thread must be outside the kernel's system-call path: paused, or
    /// stopped for a signal. That signal is discarded, unless it is [kept](Self::keep_pending).
    pub fn begin(tracee: Tracee, memory: &'a Memory, site: CallSite) -> Result<Self> {
        let (registers, mask) = (tracee.registers()?, tracee.signal_mask()?);
        let mut calling = registers;
        let (mut replaced_code, mut replaced_stack) = (None, None);
        (calling.orig_rax, calling.eflags) = (u64::MAX, registers.eflags & !TRAP_FLAG);
        match site {
            CallSite::Instruction(address) => calling.rip = address,
            CallSite::Trampoline(trampolines) => {
                replaced_code = trampolines.install(memory)?.map(|bytes| (trampolines, bytes));
                calling.rip = trampolines.address(INJECTED_CALL);
                let frame = registers.rsp.wrapping_sub(RED_ZONE + FRAME_BYTES as u64);
                replaced_stack = push_frame(tracee, memory, frame, &registers, mask);
                if replaced_stack.is_some() {
                    calling.rsp = frame + 8 * SCRATCH_WORDS as u64;
                    // From here on, a thread that is left alone restores its mask. It makes no call of ours.
                    tracee.set_registers(&calling.after_system_call())?;
                }
            }
        }
        tracee.set_signal_mask(u64::MAX)?;
        Ok(Self {
            tracee,
            memory,
            registers,
            mask,
            calling,
            replaced_code,
            replaced_stack,
            signal: Cell::new(0),
        })
    }

    /// Has the `signal` that the thread was stopped for come again after [`Self::finish`].
    pub fn keep_pending(&self, signal: i32) {
        self.signal.set(signal);
    }

    /// The address of 64 bytes that a call's arguments may point to, if the thread's stack has room for them.
    pub(super) fn scratch(&self) -> Option<u64> {
        self.replaced_stack.map(|_| self.calling.rsp - 8 * SCRATCH_WORDS as u64)
    }

    /// Runs one system call.
    pub fn call(&self, number: i64, arguments: &[u64]) -> Result<u64> {
        let mut call = self.calling;
        call.rax = number as u64;
        for (register, &value) in [7, 6, 2, 10, 8, 9].into_iter().zip(arguments) {
            *call.numbered(register) = value;
        }
        self.tracee.set_registers(&call)?;
        self.tracee.pass_system_call(self.signal.take())?;
        match self.tracee.registers()?.rax.cast_signed() {
            errno @ -4095..0 => Err(io::Error::from_raw_os_error(-errno as i32).into()),
            result => Ok(result.cast_unsigned()),
        }
    }

    /// Leaves the trampolines in the target after [`Self::finish`].
    pub(super) fn keep_trampolines(&mut self) {
        self.replaced_code = None;
    }

    /// Gives the thread back as it was, paused, with any restart of a system call still to come.
    pub fn finish(self) -> Result<()> {
        self.tracee.pause_again(self.signal.take())?;
        self.tracee.set_signal_mask(self.mask)?;
        self.tracee.set_registers(&self.registers)?;
        if let Some((address, bytes)) = self.scratch().zip(self.replaced_stack) {
            write_stack(self.tracee.0, address, &bytes);
        }
        self.replaced_code.inspect(|(trampolines, bytes)| trampolines.remove(self.memory, bytes));
        Ok(())
    }
}

/// Saves a thread's state at `address`, and gives what was there. `None` if its stack has no room.
fn push_frame(
    tracee: Tracee,
    memory: &Memory,
    address: u64,
    registers: &Registers,
    mask: u64,
) -> Option<[u8; FRAME_BYTES]> {
    let mut replaced = [0; FRAME_BYTES];
    if read_stack(tracee.0, address, &mut replaced).len() < FRAME_BYTES {
        // This read makes the main thread's stack grow.
        memory.read(address, &mut replaced).ok()?;
    }
    let own = registers.as_restarted();
    let saved: [u64; SAVED_WORDS] = [
        mask, own.rax, own.rcx, own.rdx, own.rsi, own.rdi, own.r8, own.r9, own.r10, own.r11, own.eflags,
        own.rip,
    ];
    write_stack(tracee.0, address + 8 * SCRATCH_WORDS as u64, saved.map(u64::to_ne_bytes).as_flattened())
        .then_some(replaced)
}

impl Tracee {
    /// Runs the `syscall` instruction that the thread is at. Its signals are blocked, so `signal` stays pending.
    fn pass_system_call(self, mut signal: i32) -> Result<()> {
        let mut stops = 0;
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
    fn pause_again(self, signal: i32) -> Result<()> {
        self.interrupt()?;
        self.resume(signal)?;
        match self.wait()? {
            Stop::Paused | Stop::Suspended => Ok(()),
            other => Err(Error::Overtaken(other)),
        }
    }
}
