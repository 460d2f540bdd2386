//! Stopping running threads for a moment each. No thread stays traced in between, so its signals arrive
//! as usual, a debugger can attach, and whycpu's death leaves nothing behind.

use super::{Cause, Error, Interrupted, Registers, Result, Stop, Timing, Tracee};
use crate::machine::monotonic_ns;
use crate::process::Process;
use crate::signals::wait_for_signal;
use nix::errno::Errno;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;
use std::collections::HashMap;
use std::io;
use std::time::Instant;

/// The threads that were asked to stop and have yet to. It must stay on one thread of whycpu, which has no
/// children, and `SIGCHLD` must be blocked: see [`Pauser::prepare`].
#[derive(Debug, Default)]
pub struct Pauser {
    /// When each was asked.
    awaited: HashMap<u32, u64>,
}

/// A stopped thread, which goes on when this is dropped.
pub struct Paused<'a> {
    /// Its id.
    pub tid: u32,
    /// When it was asked to stop, by [`monotonic_ns`].
    pub since_ns: u64,
    /// Its registers, unless it runs 32-bit code.
    pub registers: Option<Registers>,
    /// Whether the stop has ended one of its system calls early, for good.
    pub disturbed: bool,
    signal: i32,
    pauser: &'a mut Pauser,
}

impl Pauser {
    /// Blocks `SIGCHLD` in the calling thread, and so in those that it starts.
    pub fn prepare() {
        let _ = SigSet::from(Signal::SIGCHLD).thread_block();
    }

    /// Checks that the process `pid` could be paused, without touching it.
    pub fn probe(pid: u32) -> io::Result<()> {
        // No thread has the id 0, so any other answer is a sandbox's.
        if let Err(Error::Refused(refusal)) = Tracee(0).seize(0) {
            return Err(refusal);
        }
        let process = Process::open(pid)?;
        process.memory()?;
        process.status()?.tracer.map_or(Ok(()), |_| Err(io::ErrorKind::ResourceBusy.into()))
    }

    /// Asks a thread to stop. It does so when it next has a CPU.
    pub fn request(&mut self, tid: u32) -> Result<()> {
        Tracee(tid).seize(0)?;
        self.awaited.insert(tid, monotonic_ns());
        Tracee(tid).interrupt()
    }

    /// Whether the thread was asked to stop, and has yet to.
    pub fn awaits(&self, tid: u32) -> bool {
        self.awaited.contains_key(&tid)
    }

    /// Whether no thread is awaited.
    pub fn is_idle(&self) -> bool {
        self.awaited.is_empty()
    }

    /// The next thread that stops before `deadline`.
    pub fn next(&mut self, deadline: Instant) -> Option<Paused<'_>> {
        while !self.is_idle() {
            if let Some((tid, stop)) = stopped_tracee() {
                let since_ns = self.awaited.remove(&tid).unwrap_or_else(monotonic_ns);
                let mut registers = Tracee(tid).registers().ok();
                let signal = if let Stop::Signal(signal) = stop { signal } else { 0 };
                // Job control would have interrupted the call without us.
                let disturbed = stop != Stop::Suspended
                    && registers
                        .as_mut()
                        .is_some_and(|found| !restart_call(Tracee(tid), found, signal, since_ns));
                return Some(Paused { tid, since_ns, registers, disturbed, signal, pauser: self });
            }
            let now = monotonic_ns();
            self.awaited.retain(|&tid, &mut since_ns| now - since_ns < 1_000_000 || !release_if_ended(tid));
            wait_for_signal(
                &SigSet::from(Signal::SIGCHLD),
                Some(deadline.checked_duration_since(Instant::now()).filter(|_| !self.is_idle())?),
            );
        }
        None
    }
}

fn stopped_tracee() -> Option<(u32, Stop)> {
    let flags = libc::WSTOPPED | libc::WNOHANG | libc::__WALL | libc::__WNOTHREAD;
    // SAFETY: all zeros are a valid `siginfo_t`, and it outlives the call. nix cannot report a real-time signal.
    let (tid, code, status) = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(libc::P_ALL, 0, &mut info, flags);
        (info.si_pid(), info.si_code, info.si_status())
    };
    let tid = (tid != 0).then_some(tid.cast_unsigned())?;
    // Linux gives `event << 8 | signal`. gVisor does not, but has the same in the signal's code.
    let status = match code == libc::CLD_TRAPPED && status & 0x7f != 0 {
        true => status,
        false => Tracee(tid).signal_info().map_or(libc::PTRACE_EVENT_STOP << 8 | libc::SIGTRAP, |info| {
            if info.code() >> 8 == libc::PTRACE_EVENT_STOP { info.code() } else { info.signal() }
        }),
    };
    Some((tid, Stop::from_wait(status << 8 | 0x7f)))
}

/// A thread that ends while it is traced stays a zombie until its tracer has waited for it.
fn release_if_ended(tid: u32) -> bool {
    let wait = |flags| {
        waitid(
            Id::Pid(Pid::from_raw(tid.cast_signed())),
            flags | WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::__WALL,
        )
    };
    match wait(WaitPidFlag::WNOWAIT) {
        Err(Errno::ECHILD) => {}
        // gVisor reports a stop as a death.
        Ok(WaitStatus::Exited(..) | WaitStatus::Signaled(..)) | Err(_) if Tracee(tid).is_zombie() => {}
        _ => return false,
    }
    // The status of a command that whycpu launched is for its launcher to take.
    let is_our_child = |thread: Process| {
        Some(thread.status().ok()?.pid == tid && thread.stat().ok()?.parent == std::process::id())
    };
    if Process::open(tid).ok().and_then(is_our_child) == Some(false) {
        let _ = wait(WaitPidFlag::empty());
    }
    true
}

/// Has the thread carry on a call that the stop has interrupted, and tells whether all is well. It was running
/// at `since_ns`, so the call is no older. Changes `registers` to the program's own.
fn restart_call(tracee: Tracee, registers: &mut Registers, signal: i32, since_ns: u64) -> bool {
    let Some(call) = tracee.call_at_stop(registers, None) else {
        return cfg!(target_arch = "x86_64") || registers.result() != -i64::from(libc::EINTR);
    };
    let found = *registers;
    let allows = |_: &_| Process::open(tracee.0).is_ok_and(|process| !process.has_own_filters(tracee.0));
    let restarted = Interrupted::find(tracee, registers, call, Cause::Seen, || Timing::since(since_ns))
        .map_or(Some(*registers), |interrupted| interrupted.restart_alone(tracee, registers, signal, allows));
    let next = restarted.unwrap_or(*registers);
    (next.words() == found.words() || tracee.set_registers(&next).is_ok()) && restarted.is_some()
}

impl Drop for Paused<'_> {
    fn drop(&mut self) {
        if Tracee(self.tid).detach(self.signal).is_err() {
            // It was killed meanwhile, and has yet to be waited for.
            self.pauser.awaited.insert(self.tid, self.since_ns);
        }
    }
}
