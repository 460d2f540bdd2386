//! A cgroup's CPU settings and counters.

use super::{Cgroup, Version};
use crate::keyed::keyed;

/// A cap on CPU time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quota {
    /// The time that the cgroup may use in each period.
    pub quota_us: u64,
    /// The length of a period.
    pub period_us: u64,
    /// How much unused time may be saved up and spent on top of the quota.
    pub burst_us: u64,
}

impl Quota {
    /// The cap in CPUs.
    pub fn cpus(&self) -> f64 {
        self.quota_us as f64 / self.period_us as f64
    }
}

/// What a cgroup's own quota has done since the cgroup was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Throttling {
    /// Periods in which the cgroup ran.
    pub periods: u64,
    /// Periods in which it ran out of quota.
    pub throttled_periods: u64,
    /// Time spent throttled, summed over CPUs.
    pub throttled_ns: u64,
    /// Periods in which it spent saved-up time.
    pub bursts: u64,
}

impl Throttling {
    /// What was added since `earlier`.
    pub fn since(self, earlier: Self) -> Self {
        Self {
            periods: self.periods.saturating_sub(earlier.periods),
            throttled_periods: self.throttled_periods.saturating_sub(earlier.throttled_periods),
            throttled_ns: self.throttled_ns.saturating_sub(earlier.throttled_ns),
            bursts: self.bursts.saturating_sub(earlier.bursts),
        }
    }
}

impl std::ops::Add for Throttling {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self {
            periods: self.periods + other.periods,
            throttled_periods: self.throttled_periods + other.throttled_periods,
            throttled_ns: self.throttled_ns + other.throttled_ns,
            bursts: self.bursts + other.bursts,
        }
    }
}

impl Cgroup {
    /// Whether the cpu controller acts on this cgroup. In version 2 its parent has to enable that.
    pub fn has_cpu_controller(&self) -> bool {
        self.is_machine_root() || self.weight().is_some()
    }

    /// Its own quota. Its ancestors' quotas apply as well.
    pub fn quota(&self) -> Option<Quota> {
        let (quota_us, period_us, burst) = match self.version {
            Version::V1 => {
                (self.number("cpu.cfs_quota_us")?, self.number("cpu.cfs_period_us")?, "cpu.cfs_burst_us")
            }
            Version::V2 => {
                let text = self.read("cpu.max")?;
                let (quota, period) = text.split_once(' ')?;
                (quota.parse().ok()?, period.parse().ok()?, "cpu.max.burst")
            }
        };
        (period_us > 0).then(|| Quota { quota_us, period_us, burst_us: self.number(burst).unwrap_or(0) })
    }

    /// Its share of a contended CPU: `cpu.shares` in version 1, `cpu.weight` in version 2.
    pub fn weight(&self) -> Option<u64> {
        self.number(match self.version {
            Version::V1 => "cpu.shares",
            Version::V2 => "cpu.weight",
        })
    }

    /// What its own quota has done. An ancestor's quota leaves no trace here.
    pub fn throttling(&self) -> Option<Throttling> {
        let text = self.read("cpu.stat")?;
        Some(Throttling {
            periods: keyed(&text, "nr_periods")?,
            throttled_periods: keyed(&text, "nr_throttled")?,
            throttled_ns: throttled_ns(&text)?,
            bursts: keyed(&text, "nr_bursts").unwrap_or(0),
        })
    }

    /// Its time throttled by any quota, even one that cannot be seen from here. Needs Linux 6.6.
    pub fn throttled_by_any_ns(&self) -> Option<u64> {
        throttled_ns(&self.read("cpu.stat.local")?)
    }

    /// The CPUs that its cpuset allows, as a list such as `0-3,8`.
    pub fn cpuset(&self) -> Option<String> {
        self.read(match self.version {
            Version::V1 => "cpuset.effective_cpus",
            Version::V2 => "cpuset.cpus.effective",
        })
    }

    fn number(&self, file: &str) -> Option<u64> {
        self.read(file)?.parse().ok()
    }
}

fn throttled_ns(text: &str) -> Option<u64> {
    keyed(text, "throttled_time").or_else(|| keyed(text, "throttled_usec")?.checked_mul(1000))
}

/// How many CPUs a list such as `0-3,8` names.
pub fn count_cpus(list: &str) -> u32 {
    let count = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        last.parse::<u32>().ok()?.checked_sub(first.parse().ok()?)?.checked_add(1)
    };
    list.trim().split(',').filter_map(count).fold(0, u32::saturating_add)
}
