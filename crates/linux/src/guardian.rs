//! A second process that does the tracing, and outlives the one that the user started.
//!
//! Only its tracer can take whycpu's memory out of a target. So the process in front only passes on signals and the
//! exit status; if it is killed, the guardian learns of it and lets the target go.
#![allow(unsafe_code)]

use crate::launch::Status;
use crate::process::Process;
use crate::signals::wait_for_signal;
use crate::startup::{Startup, set_ignored};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::{ForkResult, Pid, fork, getpgrp, getpid, getppid, setpgid};
use std::ffi::CStr;
use std::io;
use std::time::Instant;

const NAME: &CStr = c"cpu-guardian";
/// The kernel sends this when the front dies.
const ORPHANED: Signal = Signal::SIGUSR1;

/// Which of the two processes [`split`] returned in.
pub enum Side {
    /// The process that the user started. The guardian has ended, with this status.
    Front(Status),
    /// The new process.
    Guardian(Guardian),
}

/// Why [`Guardian::wait`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wake {
    /// A child or tracee may have something to report, or [`nudge`] was called.
    Activity,
    /// The user asked to end the measurement.
    Interrupted,
    /// The front was killed.
    Orphaned,
    /// The deadline has passed.
    Deadline,
}

/// The guardian's view of its signals.
pub struct Guardian {
    awaited: SigSet,
    front_group: Pid,
}

/// Forks the guardian. Call it while whycpu has one thread.
pub fn split() -> io::Result<Side> {
    let mut awaited = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGINT, Signal::SIGTERM, ORPHANED]);
    if !Startup::get().ignored(Signal::SIGHUP) {
        awaited.add(Signal::SIGHUP);
    }
    set_ignored(Signal::SIGCHLD, false);
    (awaited | Signal::SIGQUIT | Signal::SIGTTOU | Signal::SIGXFSZ).thread_block()?;
    let front = getpid();
    // SAFETY: there is no other thread, so the child may do anything.
    match unsafe { fork() }? {
        ForkResult::Parent { child } => Ok(Side::Front(relay(child, &awaited))),
        ForkResult::Child => {
            crate::headroom::spare_addresses();
            prctl::set_pdeathsig(ORPHANED)?;
            if getppid() != front {
                kill(getpid(), ORPHANED)?;
            }
            Ok(Side::Guardian(Guardian { awaited, front_group: getpgrp() }))
        }
    }
}

fn relay(guardian: Pid, awaited: &SigSet) -> Status {
    let mut asked_before = false;
    loop {
        match wait_for_signal(awaited, None) {
            // A second request to terminate does not wait for a command that goes on.
            Some(signal @ (Signal::SIGTERM | Signal::SIGHUP)) if asked_before => {
                return Status::Signalled(signal as u8);
            }
            Some(signal @ (Signal::SIGINT | Signal::SIGTERM | Signal::SIGHUP)) => {
                asked_before = true;
                let _ = kill(guardian, signal);
            }
            _ => {}
        }
        let mut status = 0;
        // SAFETY: `status` outlives the call.
        if unsafe { libc::waitpid(guardian.as_raw(), &mut status, libc::WNOHANG) } > 0
            && let Some(status) = Status::from_wait(status)
        {
            return status;
        }
    }
}

impl Guardian {
    /// Steps out of reach of a kill aimed at whycpu's process group, name or command line, and of stray signals.
    pub fn take_cover(&self) {
        let _ = setpgid(Pid::from_raw(0), Pid::from_raw(0));
        let _ = prctl::set_name(NAME);
        let _ = replace_command_line();
        let mut stray = SigSet::all();
        // These have handlers, which a fault does not run while they are blocked.
        [Signal::SIGBUS, Signal::SIGSEGV].into_iter().for_each(|fault| stray.remove(fault));
        let _ = stray.thread_block();
    }

    /// Puts a child that has yet to start its program into whycpu's process group, which has the terminal.
    pub fn lend_group(&self, child: u32) {
        let _ = setpgid(Pid::from_raw(child.cast_signed()), self.front_group);
    }

    /// Makes, to no effect, the system calls that whycpu has a target make but does not need itself. If a seccomp filter that a target has in common
    /// with whycpu punishes one, it is the guardian that ends.
    pub fn try_injected_calls(&self) {
        for number in [libc::SYS_memfd_create, libc::SYS_mremap, libc::SYS_madvise, libc::SYS_munlock] {
            // SAFETY: each of these fails, or does nothing, with a null pointer and a length of 0.
            unsafe { libc::syscall(number, 0, 0, 0, 0, 0, 0) };
        }
    }

    /// Sleeps until there is something to do.
    pub fn wait(&self, deadline: Option<Instant>) -> Wake {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        match wait_for_signal(&self.awaited, left) {
            Some(ORPHANED) => Wake::Orphaned,
            Some(Signal::SIGINT | Signal::SIGTERM | Signal::SIGHUP) => Wake::Interrupted,
            _ if deadline.is_some_and(|deadline| deadline <= Instant::now()) => Wake::Deadline,
            _ => Wake::Activity,
        }
    }
}

/// whycpu has copied its arguments by now.
fn replace_command_line() -> io::Result<()> {
    let own = Process::open(std::process::id())?;
    let place = own.stat()?.arguments;
    let mut line = NAME.to_bytes().to_vec();
    // The last byte stays zero.
    line.resize(place.end.saturating_sub(place.start + 1) as usize, 0);
    own.writable_memory()?.write(place.start, &line)
}

/// Ends a [`Guardian::wait`] from another thread.
pub fn nudge() {
    let _ = kill(getpid(), Signal::SIGCHLD);
}
