//! Which stops of a thread count as samples.
//!
//! A thread earns a sample for each period that it spends on a CPU, and pays when it is next found running. So
//! samples follow CPU time, as perf's do, and a blocked thread is never woken.
//!
//! A thread that has been woken and has no CPU yet looks as if it ran, and stops in the call that it slept in.
//! So a stop in a system call must also be paid for out of the thread's time in the kernel.

/// A thread that is seldom found running saves up no more than this.
const MAX_CREDIT_NS: u64 = 100_000_000;

/// Time that no sample stands for yet.
struct Credit {
    left_ns: u64,
    /// The thread's clock when it was last read.
    clock_ns: Option<u64>,
}

pub struct Account {
    period_ns: u64,
    running: Credit,
    in_kernel: Credit,
}

impl Credit {
    fn earn(&mut self, clock_ns: u64, period_ns: u64) {
        let earned_ns = clock_ns.saturating_sub(self.clock_ns.replace(clock_ns).unwrap_or(clock_ns));
        self.left_ns = (self.left_ns + earned_ns).min(MAX_CREDIT_NS.max(2 * period_ns));
    }
}

impl Account {
    /// The account of a thread that is first seen with `used_ns` on its clock.
    pub fn new(tid: u32, used_ns: u64, period_ns: u64) -> Self {
        // Starting each thread at another point of the period gives short ones their fair chance.
        let head_start = u64::from(tid).wrapping_mul(0x9e37_79b9_7f4a_7c15) % period_ns;
        Self {
            period_ns,
            running: Credit { left_ns: (used_ns + head_start).min(period_ns), clock_ns: Some(used_ns) },
            in_kernel: Credit { left_ns: 0, clock_ns: None },
        }
    }

    /// Whether a thread that has run for `used_ns` has earned a sample.
    pub fn is_due(&mut self, used_ns: u64) -> bool {
        self.running.earn(used_ns, self.period_ns);
        self.running.left_ns >= self.period_ns
    }

    pub fn note_kernel_time(&mut self, kernel_ns: u64) {
        self.in_kernel.earn(kernel_ns, self.period_ns);
    }

    /// Pays for a stop, or tells that it is no sample.
    pub fn pay(&mut self, is_in_call: bool) -> bool {
        if is_in_call {
            let Some(left_ns) = self.in_kernel.left_ns.checked_sub(self.period_ns) else { return false };
            self.in_kernel.left_ns = left_ns;
        }
        self.running.left_ns = self.running.left_ns.saturating_sub(self.period_ns);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stops_in_a_call_count_only_as_far_as_the_kernel_has_run() {
        const PERIOD: u64 = 10_000_000;
        let mut account = Account::new(1, 0, PERIOD);
        // The thread runs for a third of the time, a tenth of that in the kernel, and is mostly found waking up.
        let mut samples = [0; 2];
        for round in 0..3000 {
            let is_in_call = round % 3 != 0;
            if account.is_due(round * PERIOD / 3) {
                account.note_kernel_time(round * PERIOD / 30);
                samples[usize::from(is_in_call)] += u64::from(account.pay(is_in_call));
            }
        }
        assert!(samples[0].abs_diff(900) <= 2 && samples[1].abs_diff(100) <= 2, "{samples:?}");
    }
}
