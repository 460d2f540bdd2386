//! The state that whycpu was started in, which a launched command must get back.
//!
//! Rust's runtime ignores `SIGPIPE` and fills closed standard streams before `main`, so the state is
//! recorded by a constructor that runs earlier still.
#![allow(unsafe_code)]

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use std::mem::MaybeUninit;
use std::sync::OnceLock;

/// The signals whose disposition whycpu or its runtime changes.
const CHANGED: [Signal; 7] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGPIPE,
    Signal::SIGTERM,
    Signal::SIGCHLD,
    Signal::SIGXFSZ,
];

pub(crate) struct Startup {
    ignored: SigSet,
    blocked: SigSet,
    file_limit: Option<(libc::rlim_t, libc::rlim_t)>,
    closed_streams: [bool; 3],
}

#[used]
#[unsafe(link_section = ".init_array")]
static RECORD_BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn record() {
        Startup::get();
    }
    record
};

impl Startup {
    pub(crate) fn get() -> &'static Startup {
        static STARTUP: OnceLock<Startup> = OnceLock::new();
        STARTUP.get_or_init(|| Startup {
            ignored: CHANGED.into_iter().filter(|&signal| is_ignored(signal)).collect(),
            blocked: SigSet::thread_get_mask().unwrap_or(SigSet::empty()),
            file_limit: getrlimit(Resource::RLIMIT_NOFILE).ok(),
            // SAFETY: F_GETFD only asks whether the descriptor is open.
            closed_streams: [0, 1, 2].map(|stream| unsafe { libc::fcntl(stream, libc::F_GETFD) } < 0),
        })
    }

    pub(crate) fn ignored(&self, signal: Signal) -> bool {
        self.ignored.contains(signal)
    }

    /// Puts the state back in a forked child. Makes only async-signal-safe calls.
    pub(crate) fn restore(&self) {
        for signal in CHANGED {
            set_ignored(signal, self.ignored(signal));
        }
        if let Some((soft, hard)) = self.file_limit {
            let _ = setrlimit(Resource::RLIMIT_NOFILE, soft, hard);
        }
        for (stream, _) in (0..).zip(self.closed_streams).filter(|(_, closed)| *closed) {
            // SAFETY: the child never uses its standard streams before it execs.
            unsafe { libc::close(stream) };
        }
        let _ = self.blocked.thread_set_mask();
    }
}

/// Ignores `which`, or gives it its default action.
pub(crate) fn set_ignored(which: Signal, ignored: bool) {
    // SAFETY: neither disposition runs code of ours, and the previous handler is not called.
    let _ = unsafe { signal(which, if ignored { SigHandler::SigIgn } else { SigHandler::SigDfl }) };
}

fn is_ignored(signal: Signal) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action the call only fills `action`, which is valid when zeroed too.
    unsafe {
        libc::sigaction(signal as i32, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}
