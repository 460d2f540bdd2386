//! Turns the time-stamp counter, which the target can read without a system call, into nanoseconds.

use std::time::Duration;
use whycpu_linux::machine::{monotonic_ns, ticks};

/// Long enough for the rate to be right to a few parts in a million.
const CALIBRATION: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    zero_ticks: u64,
    /// Time zero, by `monotonic_ns`.
    pub zero_ns: u64,
    /// Nanoseconds a tick, with 32 bits after the point.
    rate: u64,
}

impl Clock {
    /// Time zero is when this returns.
    pub fn calibrate() -> Self {
        let (first_ticks, first_ns) = read_both();
        std::thread::sleep(CALIBRATION);
        let (zero_ticks, zero_ns) = read_both();
        let rate =
            (u128::from(zero_ns - first_ns) << 32) / u128::from(zero_ticks.wrapping_sub(first_ticks).max(1));
        Self { zero_ticks, zero_ns, rate: rate as u64 }
    }

    #[inline]
    pub fn ns(&self, ticks: u64) -> u64 {
        ((u128::from(ticks.saturating_sub(self.zero_ticks)) * u128::from(self.rate)) >> 32) as u64
    }

    pub fn now(&self) -> u64 {
        self.ns(ticks())
    }
}

/// Both clocks at one moment: of several tries, the one that was least disturbed.
fn read_both() -> (u64, u64) {
    let tries = (0..20).map(|_| (ticks(), monotonic_ns(), ticks()));
    tries
        .min_by_key(|(before, _, after)| after.wrapping_sub(*before))
        .map_or((0, 0), |(before, ns, after)| (before.midpoint(after), ns))
}
