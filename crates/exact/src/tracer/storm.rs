//! Notices signals that come faster than whycpu delivers them.
//!
//! A delivery takes two stops, so under a fast timer the next signal is due before the program has run at all. Such a
//! signal is then kept pending for a while. It merges with those that follow, as on a machine that is too slow.

use std::time::{Duration, Instant};
use whycpu_linux::process::Process;
use whycpu_linux::ptrace::{SignalInfo, signal_bit};

/// How many signals in a row make a storm. A busy machine, or a handler's first translation, brings a few.
const STREAK: u32 = 16;
/// How many make a storm if the process sends them itself: a handler may raise its signal again, and rely on getting
/// each.
const OWN_STREAK: u32 = 10_000;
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
    round: Option<Round>,
}

/// While a storm lasts, each signal is delivered once in a round, and is then deferred to its end.
struct Round {
    length: Duration,
    /// Set by its first deferral.
    end: Option<Instant>,
    delivered: u64,
    /// The streak with which the storm began.
    streak: u32,
}

impl Storm {
    /// Notes that a thread of `process` has stopped for `signal`, and tells until when to defer that. It joins
    /// another signal if the thread `is_deferring` one.
    pub fn note(&mut self, signal: &SignalInfo, is_deferring: bool, process: &Process) -> Option<Instant> {
        let (now, bit) = (Instant::now(), signal_bit(signal.signal()));
        let (began, count) =
            self.streak.filter(|_| self.is_stalled).map_or((now, 1), |(began, count)| (began, count + 1));
        self.streak = Some((began, count));
        let may_defer =
            |streak| streak >= STREAK && streak_for(signal, process).is_some_and(|needed| streak >= needed);
        if self.round.is_none() && may_defer(count) {
            let length = LONGEST_DEFERRAL.min(SHARE * (now - began) / count);
            self.round = Some(Round { length, end: None, delivered: bit, streak: count });
        }
        let round = self.round.as_mut()?;
        if round.end.take_if(|end| *end <= now).is_some() {
            round.delivered = 0;
        }
        let is_first = round.delivered & bit == 0;
        round.delivered |= bit;
        round.streak = round.streak.max(count);
        if is_first {
            None
        } else if self.is_stalled || is_deferring {
            may_defer(round.streak).then(|| *round.end.get_or_insert(now + round.length))
        } else {
            // The program has got on by itself between two of them.
            self.round.take_if(|round| round.end.is_none());
            None
        }
    }
}

/// How many of `signal` make a storm. `None` if it would not merge with the next natively, or comes from the thread.
fn streak_for(signal: &SignalInfo, process: &Process) -> Option<u32> {
    match (signal.code(), signal.signal()) {
        (libc::SI_TIMER, _) | (1.., libc::SIGALRM | libc::SIGVTALRM | libc::SIGPROF | libc::SIGIO) => {
            Some(STREAK)
        }
        (1.., _) | (_, libc::SIGSTOP | FIRST_REAL_TIME_SIGNAL..) => None,
        _ if process.status().is_ok_and(|status| status.inner_id != signal.sender()) => Some(STREAK),
        _ => process.stat().is_ok_and(|stat| stat.threads > 1).then_some(OWN_STREAK),
    }
}
