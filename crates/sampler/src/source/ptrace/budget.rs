//! When a thread is stopped, and how many samples each of its stops is worth.
//!
//! A thread earns a stop for each period that it spends on a CPU, and pays when it is next found runnable. So
//! samples follow CPU time, as perf's do, and a blocked thread is never woken.
//!
//! A thread that is on a CPU stops where it is. One that waits for a CPU stops where it lost the last, and that
//! is far more often in a system call than its time there explains: it slept in the call, woke another thread,
//! or had the scheduler look at its time slice. So such stops count only in proportion to the thread's time in
//! the kernel, and the time of the others goes to the thread's next stop that counts.

/// A thread that is seldom found running saves up no more than this.
const MAX_CREDIT_NS: u64 = 100_000_000;
/// How far the odds of a stop in a call may exceed those of the times, since both are noisy.
const LEEWAY: f64 = 1.25;
/// What is known of a thread fades by this much with each stop.
const FADING: f64 = 0.99;
/// One stop stands for no more periods than this beside its own.
const MOST_OWED: u32 = 15;

/// Where a stop found a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    /// On a CPU.
    Running,
    /// Waiting for a CPU, outside any system call.
    Preempted,
    /// Waiting for a CPU, in a call.
    InCall,
    /// Waiting for a CPU, in a call that takes next to no time but often costs its caller the CPU.
    Yielding,
}

/// A figure for user mode, and one for the kernel.
#[derive(Clone, Copy, Default)]
struct Split {
    user: f64,
    kernel: f64,
}

/// The stops that one thread has earned, and what its past ones were counted as.
pub struct StopBudget {
    period_ns: u64,
    credit_ns: u64,
    clock_ns: u64,
    /// Its times when last looked at.
    reading: Option<Split>,
    recent_times: Split,
    /// What the stops of the waiting thread were counted as.
    recent_samples: Split,
    /// Its recent stops that were [`Found::InCall`].
    plain_calls: f64,
    /// The periods of stops that did not count.
    owed: u32,
}

impl StopBudget {
    /// The budget of a thread that is first seen with `clock_ns` of CPU time.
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
            plain_calls: 0.0,
            owed: 0,
        }
    }

    /// Whether the thread has earned a stop by the time that its clock shows `clock_ns`.
    pub fn is_due(&mut self, clock_ns: u64) -> bool {
        let earned_ns = clock_ns.saturating_sub(std::mem::replace(&mut self.clock_ns, clock_ns));
        self.credit_ns = (self.credit_ns + earned_ns).min(MAX_CREDIT_NS.max(2 * self.period_ns));
        self.credit_ns >= self.period_ns
    }

    /// Notes the times that /proc shows of the thread.
    pub fn look(&mut self, user_ns: u64, kernel_ns: u64) {
        let now = Split { user: user_ns as f64, kernel: kernel_ns as f64 };
        let earlier = self.reading.replace(now).unwrap_or(now);
        self.recent_times.user += (now.user - earlier.user).max(0.0);
        self.recent_times.kernel += (now.kernel - earlier.kernel).max(0.0);
    }

    /// Pays for a stop, and tells how many samples it is worth.
    pub fn pay(&mut self, found: Found) -> u32 {
        self.credit_ns = self.credit_ns.saturating_sub(self.period_ns);
        let Self { recent_times: times, recent_samples: samples, .. } = self;
        for split in [&mut *times, &mut *samples] {
            *split = Split { user: split.user * FADING, kernel: split.kernel * FADING };
        }
        self.plain_calls = self.plain_calls * FADING + f64::from(found == Found::InCall);
        let due = 1 + self.owed;
        // How many more samples in calls the odds of the times allow, if they are stretched by `leeway`.
        let room = |leeway: f64| {
            let share = leeway * times.kernel / (leeway * times.kernel + times.user).max(1.0);
            (share * (samples.user + samples.kernel + f64::from(due)) - samples.kernel).round() as u32
        };
        let works_in_calls = self.plain_calls > samples.kernel / 4.0;
        let worth = match found {
            // Owed periods that the thread spent in the kernel are kept for a stop in a call.
            Found::Preempted if works_in_calls => due - room(1.0).min(self.owed),
            Found::Running | Found::Preempted => due,
            Found::InCall => room(1.0).min(due).max(room(LEEWAY).min(1)),
            // It gets only the kernel's time that no other call explains.
            Found::Yielding if works_in_calls => room(0.5).min(due),
            Found::Yielding => room(1.0).min(due),
        };
        self.owed = MOST_OWED.min(due - worth);
        samples.user += f64::from(due - worth - self.owed);
        match found {
            Found::Running => samples.user += f64::from(worth - 1),
            Found::Preempted => samples.user += f64::from(worth),
            Found::InCall | Found::Yielding => samples.kernel += f64::from(worth),
        }
        worth
    }
}

#[cfg(test)]
mod tests {
    use super::{Found::*, *};

    const PERIOD: u64 = 10_000_000;

    /// The samples of each kind of stop in 1,000 periods, of which `percent` are spent in the kernel.
    fn samples(percent: u64, found: impl Fn(u64) -> Found) -> [u32; 4] {
        let (mut budget, mut samples) = (StopBudget::new(1, 0, PERIOD), [0; 4]);
        for round in 1..=1000 {
            assert!(budget.is_due(round * PERIOD));
            budget.look(round * PERIOD / 100 * (100 - percent), round * PERIOD / 100 * percent);
            samples[found(round) as usize] += budget.pay(found(round));
            assert!(!budget.is_due(round * PERIOD));
        }
        samples
    }

    #[test]
    fn a_thread_that_mostly_waits_in_a_call_keeps_its_proportions_and_its_total() {
        let [_, outside, inside, _] = samples(10, |round| if round % 5 == 0 { Preempted } else { InCall });
        assert!(outside + inside >= 995 && (90..=125).contains(&inside), "{inside}");
        assert_eq!(samples(0, |round| if round % 5 == 0 { Preempted } else { Yielding }), [0, 1000, 0, 0]);
    }

    #[test]
    fn a_call_that_yields_does_not_take_the_time_of_one_that_works() {
        let [_, outside, working, yielding] =
            samples(50, |round| [Preempted, InCall, Yielding][round as usize % 3]);
        assert!(outside >= 450 && working >= 450 && yielding <= 20, "{outside} {working} {yielding}");
    }

    #[test]
    fn every_stop_counts_where_the_times_agree_or_the_thread_runs() {
        assert_eq!(samples(10, |round| if round % 10 == 0 { InCall } else { Preempted }), [0, 900, 100, 0]);
        assert_eq!(samples(0, |_| Running), [1000, 0, 0, 0]);
        assert_eq!(samples(100, |_| Yielding), [0, 0, 0, 1000]);
    }
}
