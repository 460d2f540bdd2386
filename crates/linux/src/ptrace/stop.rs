//! Why a tracee stopped, and waiting for it to.

use super::{Error, Result, Tracee};
use crate::launch::Status;
use crate::process::Process;
use crate::signals::wait_for_signal;
use nix::errno::Errno;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use std::time::Duration;

/// How often a wait for one thread checks that the thread still lives.
const LIVENESS_INTERVAL: Duration = Duration::from_millis(20);

/// What a tracee reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It is about to receive this signal. Resuming without the signal discards it.
    Signal(i32),
    /// It was interrupted, continued by `SIGCONT`, or just born.
    Paused,
    /// Job control stopped its process.
    Suspended,
    /// It is entering or leaving a system call.
    SystemCall,
    /// It made a thread or a process, whose id is [`Tracee::event_id`].
    Spawned,
    /// It replaced its program. It now has its process's id; its former one is [`Tracee::event_id`].
    Executed,
    /// It is about to end, and its registers can still be read.
    Exiting,
    /// It has ended.
    Ended(Status),
}

impl Stop {
    pub(super) fn from_wait(status: i32) -> Self {
        if let Some(status) = Status::from_wait(status) {
            return Self::Ended(status);
        }
        match (status >> 16, libc::WSTOPSIG(status)) {
            (0, signal) if signal == libc::SIGTRAP | 0x80 => Self::SystemCall,
            (0, signal) => Self::Signal(signal),
            (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Self::Paused,
            (libc::PTRACE_EVENT_STOP, _) => Self::Suspended,
            (libc::PTRACE_EVENT_EXEC, _) => Self::Executed,
            (libc::PTRACE_EVENT_EXIT, _) => Self::Exiting,
            _ => Self::Spawned,
        }
    }
}

/// The next report of any tracee or child, without waiting.
pub fn next_stop() -> Option<(Tracee, Stop)> {
    poll(-1).ok().flatten()
}

/// Whether any tracee or child is left to report anything.
pub fn any_left() -> bool {
    let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT | WaitPidFlag::__WALL;
    waitid(Id::All, flags) != Err(Errno::ECHILD)
}

fn poll(id: i32) -> nix::Result<Option<(Tracee, Stop)>> {
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    let tid = Errno::result(unsafe { libc::waitpid(id, &mut status, libc::__WALL | libc::WNOHANG) })?;
    Ok((tid != 0).then(|| (Tracee(tid.cast_unsigned()), Stop::from_wait(status))))
}

/// The kernel's `siginfo_t`.
#[derive(Clone, Copy, Debug)]
pub struct SignalInfo([u64; 16]);

impl SignalInfo {
    /// The signal.
    pub fn signal(&self) -> i32 {
        self.0[0] as i32
    }

    /// Its `si_code`, which is positive when the kernel raised it.
    pub fn code(&self) -> i32 {
        self.0[1] as i32
    }

    /// The process that has sent it, as the receiver knows that one.
    pub fn sender(&self) -> u32 {
        self.0[2] as u32
    }

    /// If it is a segmentation fault, the address that it names.
    pub fn fault_address(&self) -> Option<u64> {
        (self.signal() == libc::SIGSEGV && self.code() > 0).then_some(self.0[2])
    }

    /// Whether an instruction failed an alignment check.
    pub fn is_misalignment(&self) -> bool {
        (self.signal(), self.code()) == (libc::SIGBUS, libc::BUS_ADRALN)
    }

    /// Whether it is the trap after [`Tracee::step`], or at a breakpoint that stands in for that.
    pub fn is_step(&self) -> bool {
        // On x86-64, a step that enters the kernel, as `int 0x80` does, is reported as a breakpoint.
        let breakpoint = if cfg!(target_arch = "x86_64") { libc::TRAP_BRKPT } else { libc::TRAP_HWBKPT };
        self.signal() == libc::SIGTRAP && [libc::TRAP_TRACE, breakpoint].contains(&self.code())
    }

    /// Replaces the address of the instruction that raised it, if that is `from`.
    pub fn relocate(&mut self, from: u64, to: u64) {
        if self.code() > 0 && self.0[2] == from {
            self.0[2] = to;
        }
    }
}

impl Tracee {
    /// Waits for its next report. `SIGCHLD` must be blocked in every thread, and this may consume one.
    pub fn wait(self) -> Result<Stop> {
        loop {
            if let Some((_, stop)) = poll(self.0.cast_signed()).map_err(|_| Error::Gone)? {
                return Ok(stop);
            }
            // A killed main thread reports nothing until its siblings were waited for.
            let woken = wait_for_signal(&SigSet::from(Signal::SIGCHLD), Some(LIVENESS_INTERVAL)).is_some();
            if !woken && self.is_zombie() {
                return Err(Error::Gone);
            }
        }
    }

    /// Whether it has ended, and only awaits being waited for.
    pub fn is_zombie(self) -> bool {
        let stat = Process::open(self.0).and_then(|process| process.read_thread(self.0, "stat"));
        !stat.is_ok_and(|stat| stat.rsplit_once(") ").is_some_and(|(_, rest)| !rest.starts_with(['Z', 'X'])))
    }

    /// The thread id that comes with [`Stop::Spawned`] and [`Stop::Executed`].
    pub fn event_id(self) -> Result<Tracee> {
        let mut message = 0u64;
        // SAFETY: the kernel writes the 8 bytes of `message`.
        unsafe { self.request(libc::PTRACE_GETEVENTMSG as u32, 0, (&raw mut message).expose_provenance()) }?;
        Ok(Tracee(message as u32))
    }

    /// The details of the signal that it stopped for.
    pub fn signal_info(self) -> Result<SignalInfo> {
        let mut info = SignalInfo([0; 16]);
        // SAFETY: the kernel writes the 128 bytes of `info`.
        unsafe { self.request(libc::PTRACE_GETSIGINFO as u32, 0, info.0.as_mut_ptr().expose_provenance()) }?;
        Ok(info)
    }

    /// Sets the details of the signal that it will be resumed with.
    pub fn set_signal_info(self, info: &SignalInfo) -> Result<()> {
        // SAFETY: the kernel reads the 128 bytes of `info`.
        unsafe { self.request(libc::PTRACE_SETSIGINFO as u32, 0, info.0.as_ptr().expose_provenance()) }?;
        Ok(())
    }
}
