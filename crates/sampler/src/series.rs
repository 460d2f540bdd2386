//! CPU time over the course of a session.

use std::collections::VecDeque;
use std::ops::{Add, Range};
use whycpu_linux::process::Stat;

/// Times of a thread or a process: in all, or in one stretch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Times {
    /// On a CPU.
    pub cpu_ns: u64,
    /// The kernel counts these two in ticks, so they serve only to split `cpu_ns`.
    pub user_ns: u64,
    pub kernel_ns: u64,
    /// Ready to run, and without a CPU.
    pub waiting_ns: u64,
    /// The page faults in that time, and how often it was put on a CPU. They are counted for threads only.
    pub faults: u64,
    pub slices: u64,
}

impl Times {
    /// Times that are known only in ticks.
    pub fn of_ticks(user_ns: u64, kernel_ns: u64) -> Self {
        Self { cpu_ns: user_ns + kernel_ns, user_ns, kernel_ns, ..Self::default() }
    }

    /// What the `stat` file of a thread tells.
    pub fn of_thread(stat: &Stat) -> Self {
        Self { faults: stat.faults, ..Self::of_ticks(stat.user_ns, stat.kernel_ns) }
    }

    pub fn since(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }

    pub fn least(self, other: Self) -> Self {
        self.combine(other, u64::min)
    }

    pub fn kernel_share(self) -> Option<f64> {
        let ticks = self.user_ns + self.kernel_ns;
        (ticks > 0).then(|| self.kernel_ns as f64 / ticks as f64)
    }

    /// The part that falls in `within`, if these times were spread evenly over `stretch`.
    pub fn part(self, stretch: &Range<u64>, within: &Range<u64>) -> Self {
        let overlap = stretch.end.min(within.end).saturating_sub(stretch.start.max(within.start));
        let length = (stretch.end - stretch.start).max(1);
        self.combine(self, |time, _| (u128::from(time) * u128::from(overlap) / u128::from(length)) as u64)
    }

    fn combine(self, other: Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            cpu_ns: operation(self.cpu_ns, other.cpu_ns),
            user_ns: operation(self.user_ns, other.user_ns),
            kernel_ns: operation(self.kernel_ns, other.kernel_ns),
            waiting_ns: operation(self.waiting_ns, other.waiting_ns),
            faults: operation(self.faults, other.faults),
            slices: operation(self.slices, other.slices),
        }
    }
}

impl Add for Times {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }
}

/// What was used in each stretch of time, in order. Idle stretches take no room.
#[derive(Clone, Debug, Default)]
pub struct Series(VecDeque<(Range<u64>, Times)>);

impl Series {
    pub fn push(&mut self, stretch: Range<u64>, times: Times) {
        if times != Times::default() {
            self.0.push_back((stretch.start.min(stretch.end.saturating_sub(1))..stretch.end, times));
        }
    }

    /// The stretches that end after `time_ns`.
    pub fn after(&self, time_ns: u64) -> impl Iterator<Item = &(Range<u64>, Times)> {
        self.0.range(self.0.partition_point(|(stretch, _)| stretch.end <= time_ns)..)
    }

    pub fn total_since(&self, time_ns: u64) -> Times {
        let parts = self.after(time_ns).map(|(stretch, times)| times.part(stretch, &(time_ns..u64::MAX)));
        parts.fold(Times::default(), Add::add)
    }

    pub fn forget(&mut self, before_ns: u64) {
        self.0.drain(..self.0.partition_point(|(stretch, _)| stretch.end <= before_ns));
    }
}

/// Drops old `readings`, each of which holds until the next, but for the one in force at `before_ns`.
pub fn forget_readings<T>(readings: &mut VecDeque<T>, before_ns: u64, time_ns: impl Fn(&T) -> u64) {
    readings.drain(..readings.partition_point(|reading| time_ns(reading) <= before_ns).saturating_sub(1));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stretch_that_straddles_the_start_counts_in_part() {
        let mut series = Series::default();
        series.push(0..100, Times::of_ticks(80, 20));
        series.push(300..400, Times::of_ticks(10, 0));
        assert_eq!(series.total_since(0).cpu_ns, 110);
        assert_eq!(series.total_since(50), Times::of_ticks(50, 10));
        series.forget(100);
        assert_eq!(series.total_since(0).cpu_ns, 10);
    }
}
