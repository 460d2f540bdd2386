//! Tracing threads with `PTRACE_SEIZE`.
//!
//! Signals are plain numbers here, because real-time ones have no names. Every request must come from the
//! thread of whycpu that seized the tracee.
#![allow(unsafe_code)]
// The requests are signed on musl.
#![allow(clippy::unnecessary_cast)]

#[cfg(target_arch = "aarch64")]
mod breakpoints;
#[cfg(target_arch = "x86_64")]
mod inject;
mod pause;
mod refusal;
mod registers;
mod restart;
mod stop;
mod trampoline;
#[cfg(target_arch = "x86_64")]
mod trap_handler;
#[cfg(target_arch = "x86_64")]
mod vectors;

#[cfg(target_arch = "x86_64")]
pub use inject::{CallSite, Injection};
pub use pause::{Paused, Pauser};
pub use refusal::{explain_refusal, yama_scope};
pub use registers::{Registers, SystemCall};
pub use restart::{Cause, Interrupted, Sleep, Timing, socket_address};
pub use stop::{SignalInfo, Stop, any_left, next_stop};
pub use trampoline::Trampolines;
#[cfg(target_arch = "x86_64")]
pub use trap_handler::TrapHandler;

use nix::errno::Errno;
use std::io;

/// Why a request to a tracee did not go through.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The thread was killed. Its end will be reported as a stop.
    #[error("the thread is gone")]
    Gone,
    /// While whycpu waited for one stop, the thread reported this one, which is yet to be handled.
    #[error("the thread stopped unexpectedly")]
    Overtaken(Stop),
    /// The kernel refused.
    #[error(transparent)]
    Refused(#[from] io::Error),
}

impl From<Errno> for Error {
    fn from(errno: Errno) -> Self {
        if errno == Errno::ESRCH { Self::Gone } else { Self::Refused(errno.into()) }
    }
}

/// The outcome of a request to a tracee.
pub type Result<T> = std::result::Result<T, Error>;

/// Options for a tracer that follows every thread, child, `exec` and exit.
pub const FOLLOW_ALL: i32 = libc::PTRACE_O_TRACESYSGOOD
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_TRACEEXIT;

const PTRACE_PEEKSIGINFO: u32 = 0x4209;
const PTRACE_GETSIGMASK: u32 = 0x420a;
const PTRACE_SETSIGMASK: u32 = 0x420b;
const PTRACE_SECCOMP_GET_FILTER: u32 = 0x420c;
const PTRACE_GET_RSEQ_CONFIGURATION: u32 = 0x420f;
const PTRACE_GET_SYSCALL_USER_DISPATCH_CONFIG: u32 = 0x4211;

/// The bit of `signal` in a signal mask.
pub const fn signal_bit(signal: i32) -> u64 {
    1 << ((signal - 1) & 63)
}

/// A traced thread, by its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tracee(pub u32);

impl Tracee {
    /// Starts tracing the thread without stopping it. `options` are `PTRACE_O_` flags.
    pub fn seize(self, options: i32) -> Result<()> {
        self.command(libc::PTRACE_SEIZE as u32, options)
    }

    /// Makes it report [`Stop::Paused`]. If it is stopped now, it does so before its next instruction.
    pub fn interrupt(self) -> Result<()> {
        self.command(libc::PTRACE_INTERRUPT as u32, 0)
    }

    /// Lets it run, delivering `signal` unless that is 0.
    pub fn resume(self, signal: i32) -> Result<()> {
        self.command(libc::PTRACE_CONT as u32, signal)
    }

    /// Lets it run one instruction.
    pub fn step(self) -> Result<()> {
        self.command(libc::PTRACE_SINGLESTEP as u32, 0)
    }

    /// Lets it run until it enters or leaves a system call.
    pub fn run_to_system_call(self, signal: i32) -> Result<()> {
        self.command(libc::PTRACE_SYSCALL as u32, signal)
    }

    /// Leaves it in its job-control stop, from which `SIGCONT` makes it report [`Stop::Paused`].
    pub fn listen(self) -> Result<()> {
        self.command(libc::PTRACE_LISTEN as u32, 0)
    }

    /// Stops tracing it, delivering `signal` unless that is 0.
    pub fn detach(self, signal: i32) -> Result<()> {
        self.command(libc::PTRACE_DETACH as u32, signal)
    }

    /// Sends `signal` to this thread alone.
    pub fn raise(self, signal: i32) {
        // SAFETY: the call takes no pointers. The id of a stopped tracee cannot have been reused.
        unsafe { libc::syscall(libc::SYS_tkill, self.0, signal) };
    }

    /// The signals that it blocks.
    pub fn signal_mask(self) -> Result<u64> {
        let mut mask = 0u64;
        // SAFETY: the kernel writes the 8 bytes of `mask`.
        unsafe { self.request(PTRACE_GETSIGMASK, 8, (&raw mut mask).expose_provenance()) }?;
        Ok(mask)
    }

    /// Sets the signals that it blocks. Inside `sigsuspend` and its kin, this also ends the temporary mask.
    pub fn set_signal_mask(self, mask: u64) -> Result<()> {
        // SAFETY: the kernel reads the 8 bytes of `mask`.
        unsafe { self.request(PTRACE_SETSIGMASK, 8, (&raw const mask).expose_provenance()) }?;
        Ok(())
    }

    /// Whether a signal that it does not block waits for it, or for its process.
    pub fn has_signal_due(self) -> bool {
        const LOOKED_AT: usize = 8;
        [0u64, 1].into_iter().any(|shared| {
            let (mut asked, mut found) = ([0, shared | (LOOKED_AT as u64) << 32], [[0i32; 32]; LOOKED_AT]);
            // SAFETY: the kernel reads `asked`, and writes at most as many `siginfo_t` as that says.
            let count = unsafe {
                self.request(
                    PTRACE_PEEKSIGINFO,
                    asked.as_mut_ptr().expose_provenance(),
                    found.as_mut_ptr().expose_provenance(),
                )
            };
            let is_due =
                |info: &[i32; 32]| self.signal_mask().is_ok_and(|mask| mask & signal_bit(info[0]) == 0);
            found.iter().take(count.unwrap_or(0)).any(is_due)
        })
    }

    /// Whether its system calls are turned into signals by their address, if the kernel tells (Linux 6.4).
    pub fn dispatches_system_calls(self) -> bool {
        let mut configuration = [0u64; 4];
        // SAFETY: the kernel writes at most the 32 bytes of `configuration`.
        let outcome = unsafe {
            self.request(
                PTRACE_GET_SYSCALL_USER_DISPATCH_CONFIG,
                32,
                configuration.as_mut_ptr().expose_provenance(),
            )
        };
        outcome.is_ok() && configuration[0] != 0
    }

    /// Its seccomp filter with this index as 8-byte BPF instructions, or `None` past the last one.
    /// This takes `CAP_SYS_ADMIN`.
    pub fn seccomp_filter(self, index: usize) -> Result<Option<Vec<u8>>> {
        let mut program = vec![0u8; 8 * libc::BPF_MAXINSNS as usize];
        // SAFETY: the kernel writes at most `BPF_MAXINSNS` instructions.
        match unsafe {
            self.request(PTRACE_SECCOMP_GET_FILTER, index, program.as_mut_ptr().expose_provenance())
        } {
            Err(Errno::ENOENT) => Ok(None),
            length => {
                program.truncate(8 * length?);
                Ok(Some(program))
            }
        }
    }

    /// Where its restartable-sequence area lies, if it has one and the kernel tells (Linux 5.13).
    pub fn rseq_area(self) -> Option<u64> {
        let mut configuration = [0u64; 3];
        // SAFETY: the kernel writes at most the 24 bytes of `configuration`.
        unsafe {
            self.request(PTRACE_GET_RSEQ_CONFIGURATION, 24, configuration.as_mut_ptr().expose_provenance())
        }
        .ok()?;
        Some(configuration[0]).filter(|&area| area != 0)
    }

    /// Changes a word of its memory, even on a read-only page.
    pub(crate) fn write_word(self, address: u64, word: u64) -> Result<()> {
        // SAFETY: the address is the tracee's, and the word goes by value.
        unsafe { self.request(libc::PTRACE_POKEDATA as u32, address as usize, word as usize) }?;
        Ok(())
    }

    fn command(self, request: u32, data: i32) -> Result<()> {
        // SAFETY: every caller passes a request that takes `data` by value.
        unsafe { self.request(request, 0, data as usize) }?;
        Ok(())
    }

    /// # Safety
    /// Where `request` takes a pointer into whycpu, it must be valid for what the kernel does with it.
    unsafe fn request(self, request: u32, address: usize, data: usize) -> nix::Result<usize> {
        // SAFETY: the caller vouches for the pointers.
        let outcome =
            unsafe { libc::syscall(libc::SYS_ptrace, request as usize, self.0 as usize, address, data) };
        Errno::result(outcome).map(|value| value as usize)
    }
}
