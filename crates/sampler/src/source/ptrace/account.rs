//! When a thread is stopped, and which of its stops count as samples.
//!
//! A thread earns a stop for each period that it spends on a CPU, and pays when it is next found running. So
//! samples follow CPU time, as perf's do, and a blocked thread is never woken.
//!
//! A thread that has been woken and has no CPU yet looks as if it ran, and stops in the call that it slept in.
//! So for a thread that sleeps, stops in system calls count only in proportion to its time in the kernel.

/// A thread that is seldom found running saves up no more than this.
const MAX_CREDIT_NS: u64 = 100_000_000;
/// How far the odds of a stop in a call may exceed those of the times, since both are noisy.
const LEEWAY: f64 = 1.5;
/// What is known of a thread fades by this much with each stop.
const FADING: f64 = 0.99;
/// A thread is taken to sleep until it has been found running this many times in a row.
const RESTLESS_LOOKS: u32 = 50;

/// A figure for user mode, and one for the kernel.
#[derive(Clone, Copy, Default)]
struct Split {
    user: f64,
    kernel: f64,
}

pub struct Account {
    period_ns: u64,
    credit_ns: u64,
    clock_ns: u64,
    /// Its times when last looked at.
    reading: Option<Split>,
    recent_times: Split,
    recent_samples: Split,
    looks_since_asleep: u32,
}

impl Account {
    /// The account of a thread that is first seen with `clock_ns` of CPU time.
    pub fn new(tid: u32, clock_ns: u64, period_ns: u64) -> Self {
        // Starting each thread at another point of the period gives short ones their fair chance.
        let head_start = u64::from(tid).wrapping_mul(0x9e37_79b9_7f4a_7c15) % period_ns;
        Self {
            period_ns,
            credit_ns: (clock_ns + head_start).min(period_ns),
            clock_ns,
            reading: None,
            recent_times: Split::default(),
            recent_samples: Split::default(),
            looks_since_asleep: RESTLESS_LOOKS,
        }
    }

    /// Whether the thread has earned a stop by the time that its clock shows `clock_ns`.
    pub fn is_due(&mut self, clock_ns: u64) -> bool {
        let earned_ns = clock_ns.saturating_sub(std::mem::replace(&mut self.clock_ns, clock_ns));
        self.credit_ns = (self.credit_ns + earned_ns).min(MAX_CREDIT_NS.max(2 * self.period_ns));
        self.credit_ns >= self.period_ns
    }

    /// Notes what /proc shows of the thread.
    pub fn look(&mut self, user_ns: u64, kernel_ns: u64, is_running: bool) {
        let now = Split { user: user_ns as f64, kernel: kernel_ns as f64 };
        let earlier = self.reading.replace(now).unwrap_or(now);
        self.recent_times.user += (now.user - earlier.user).max(0.0);
        self.recent_times.kernel += (now.kernel - earlier.kernel).max(0.0);
        self.looks_since_asleep = if is_running { self.looks_since_asleep.saturating_add(1) } else { 0 };
    }

    /// Pays for a stop, and tells whether it counts as a sample.
    pub fn pay(&mut self, is_in_call: bool) -> bool {
        self.credit_ns = self.credit_ns.saturating_sub(self.period_ns);
        let Self { recent_times: times, recent_samples: samples, .. } = self;
        for split in [&mut *times, &mut *samples] {
            *split = Split { user: split.user * FADING, kernel: split.kernel * FADING };
        }
        let is_in_proportion =
            (samples.kernel + 1.0) * times.user <= LEEWAY * times.kernel * (samples.user + 1.0);
        let counts = !is_in_call || is_in_proportion || self.looks_since_asleep >= RESTLESS_LOOKS;
        if counts {
            *if is_in_call { &mut samples.kernel } else { &mut samples.user } += 1.0;
        }
        counts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD: u64 = 10_000_000;

    /// The samples outside and inside calls of 1,000 periods, a tenth of which are spent in the kernel.
    fn samples(sleeps: bool, is_in_call: impl Fn(u64) -> bool) -> [u32; 2] {
        let (mut account, mut samples) = (Account::new(1, 0, PERIOD), [0; 2]);
        for round in 1..=1000 {
            assert!(account.is_due(round * PERIOD));
            account.look(round * PERIOD / 10 * 9, round * PERIOD / 10, !sleeps);
            samples[usize::from(is_in_call(round))] += u32::from(account.pay(is_in_call(round)));
            assert!(!account.is_due(round * PERIOD));
        }
        samples
    }

    #[test]
    fn a_thread_that_is_mostly_found_waking_up_keeps_its_proportions() {
        let [outside, inside] = samples(true, |round| round % 5 != 0);
        assert!(outside == 200 && (200 / 9..=200 / 5).contains(&inside), "{inside}");
    }

    #[test]
    fn every_stop_counts_where_the_times_agree_or_the_thread_never_sleeps() {
        assert_eq!(samples(true, |round| round % 10 == 0), [900, 100]);
        assert_eq!(samples(false, |_| true), [0, 1000]);
    }
}
