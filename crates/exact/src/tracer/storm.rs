//! Notices signals that come faster than whycpu delivers them.
//!
//! A delivery takes two stops, so under a fast timer the next signal is due before the program has run at all. Such a
//! signal is then kept pending for a while. It merges with those that follow, as on a machine that is too slow.

use std::time::{Duration, Instant};
use whycpu_linux::process::Process;
use whycpu_linux::ptrace::SignalInfo;

/// How many signals in a row make a storm. A busy machine, or a handler's first translation, brings a few.
const STREAK: u32 = 16;
/// The program gets this many times as long as a delivery takes.
const SHARE: u32 = 12;
const LONGEST_DEFERRAL: Duration = Duration::from_millis(100);
/// From here on signals are queued, and do not merge.
const FIRST_REAL_TIME_SIGNAL: i32 = 32;

#[derive(Default)]
pub struct Storm {
    /// Whether the thread has run nothing since it was given a signal, or since a handler returned.
    pub is_stalled: bool,
    /// When the signals began that it has had in a row, and their number.
    streak: Option<(Instant, u32)>,
    /// For how long signals are deferred, while the storm lasts.
    deferral: Option<Duration>,
}

impl Storm {
    /// Notes that a thread of `process` has stopped for `signal`, and tells until when to defer that.
    pub fn note(&mut self, signal: &SignalInfo, process: &Process) -> Option<Instant> {
        let now = Instant::now();
        let (began, count) =
            self.streak.filter(|_| self.is_stalled).map_or((now, 1), |(began, count)| (began, count + 1));
        let earlier = self.streak.replace((began, count));
        self.deferral.take_if(|_| count == 1 && earlier.is_some_and(|(_, count)| count == 1));
        // Once it has begun, one is let through at a time: handlers that may nest would otherwise pile up.
        let is_long = count >= if self.deferral.is_some() { 2 } else { STREAK };
        let is_storm = is_long && may_be_deferred(signal, process);
        is_storm
            .then(|| now + *self.deferral.get_or_insert(LONGEST_DEFERRAL.min(SHARE * (now - began) / count)))
    }
}

/// Whether `signal` comes from outside the thread, and would merge with the next natively too.
fn may_be_deferred(signal: &SignalInfo, process: &Process) -> bool {
    match (signal.code(), signal.signal()) {
        (libc::SI_TIMER, _) => true,
        (_, libc::SIGSTOP | FIRST_REAL_TIME_SIGNAL..) => false,
        (1.., number) => [libc::SIGALRM, libc::SIGVTALRM, libc::SIGPROF, libc::SIGIO].contains(&number),
        _ => !may_be_own(signal, process),
    }
}

/// A handler that raises its signal again keeps the program from running natively too.
fn may_be_own(signal: &SignalInfo, process: &Process) -> bool {
    process.status().is_ok_and(|status| status.inner_id == signal.sender())
        && process.stat().is_ok_and(|stat| stat.threads == 1)
}
