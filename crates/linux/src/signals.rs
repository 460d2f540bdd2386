//! Ctrl-C, `SIGTERM` and `SIGHUP` as something to poll for, so that a measurement can end early and
//! still write its result.
#![allow(unsafe_code)]

use crate::startup::{Startup, set_ignored};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use nix::sys::time::TimeSpec;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

const INTERRUPTS: [Signal; 3] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];

/// A handler, unlike a signalfd, needs no signal mask in every thread that was ever started.
static BELL: OnceLock<EventFd> = OnceLock::new();
/// How many [`Interrupts`] are alive.
static CATCHERS: AtomicUsize = AtomicUsize::new(0);
static RECEIVED: AtomicBool = AtomicBool::new(false);

/// While this lives, an interrupt does not end whycpu. Its descriptor is readable from the first one on.
pub struct Interrupts {
    bell: &'static EventFd,
}

/// Why [`Interrupts::wait`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wake {
    /// An interrupt has arrived, now or earlier.
    Interrupted,
    /// The descriptor with this index is readable or hung up.
    Ready(usize),
    /// The deadline has passed.
    Deadline,
}

extern "C" fn ring(_: libc::c_int) {
    let errno = Errno::last();
    RECEIVED.store(true, Ordering::Relaxed);
    let _ = BELL.get().map(|bell| bell.write(1));
    errno.set();
}

/// Makes a write past `ulimit -f` fail, as on a full disk, where it would end whycpu in the middle of a file.
pub fn survive_file_size_limit() {
    set_ignored(Signal::SIGXFSZ, true);
}

impl Interrupts {
    /// Starts catching interrupts. Under `nohup`, `SIGHUP` stays ignored.
    ///
    /// # Errors
    /// No descriptor is left.
    pub fn catch() -> io::Result<Interrupts> {
        let bell = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
        let bell = BELL.get_or_init(|| bell);
        let action = SigAction::new(SigHandler::Handler(ring), SaFlags::SA_RESTART, SigSet::empty());
        for signal in INTERRUPTS {
            if signal != Signal::SIGHUP || !Startup::get().ignored(signal) {
                // SAFETY: `ring` only touches atomics, calls write and keeps errno.
                unsafe { sigaction(signal, &action) }?;
            }
        }
        SigSet::from_iter(INTERRUPTS).thread_unblock()?;
        CATCHERS.fetch_add(1, Ordering::Relaxed);
        Ok(Interrupts { bell })
    }

    /// Whether an interrupt has arrived. Costs no system call.
    pub fn received(&self) -> bool {
        RECEIVED.load(Ordering::Relaxed)
    }

    /// Sleeps until an interrupt arrives, one of `sources` is ready, or `deadline` passes.
    ///
    /// # Errors
    /// The kernel refuses to poll this many descriptors.
    pub fn wait(&self, sources: &[BorrowedFd], deadline: Option<Instant>) -> io::Result<Wake> {
        let bell = self.as_fd();
        let mut polled: Vec<_> =
            sources.iter().chain([&bell]).map(|fd| PollFd::new(*fd, PollFlags::POLLIN)).collect();
        loop {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()).into());
            match ppoll(&mut polled, left, None) {
                _ if self.received() => return Ok(Wake::Interrupted),
                Err(Errno::EINTR) => continue,
                outcome => outcome?,
            };
            return Ok(polled
                .iter()
                .position(|fd| fd.any() == Some(true))
                .map_or(Wake::Deadline, Wake::Ready));
        }
    }
}

impl AsFd for Interrupts {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}

impl Drop for Interrupts {
    fn drop(&mut self) {
        if CATCHERS.fetch_sub(1, Ordering::Relaxed) > 1 {
            return;
        }
        for signal in INTERRUPTS {
            set_ignored(signal, Startup::get().ignored(signal));
        }
    }
}

/// Takes one of the blocked signals in `set`.
pub(crate) fn wait_for_signal(set: &SigSet, timeout: Option<Duration>) -> Option<Signal> {
    let timeout = timeout.map(TimeSpec::from);
    let timeout = timeout.as_ref().map_or(std::ptr::null(), |timeout| timeout.as_ref());
    // SAFETY: the set and the timeout outlive the call, and no details are asked for.
    Signal::try_from(unsafe { libc::sigtimedwait(set.as_ref(), std::ptr::null_mut(), timeout) }).ok()
}
