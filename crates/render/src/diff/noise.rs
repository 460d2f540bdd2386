//! Puts two costs on one scale, and tells a change from noise.

use super::held::CostPair;
use super::imported;
use crate::Error;
use crate::term::{duration, grouped};
use whycpu_profile::{Cost, Ending, Kind, Profile};

/// Chance alone moves one count of samples in 2,000 this far, so few of a profile's functions stand out by it.
const DEVIATIONS: f64 = 3.5;
/// The time that the same work takes differs about this much from run to run, however long it is sampled.
const DRIFT: f64 = 0.1;
/// The same for counters that follow the work, not the time.
const STEADY_DRIFT: f64 = 0.005;

/// One cost before and after.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change {
    /// In OLD.
    pub old: u64,
    /// In NEW.
    pub new: u64,
    /// The largest difference that chance explains; 0 for exact counts.
    pub noise: u64,
}

impl Change {
    pub(super) fn exact([old, new]: [u64; 2]) -> Self {
        Self { old, new, noise: 0 }
    }

    /// What it would be if OLD had done as much as NEW, where they did this `much`. OLD is rounded up.
    pub(super) fn with_old_scaled(self, much: [u64; 2]) -> Self {
        let old = (u128::from(self.old) * u128::from(much[1])).div_ceil(much[0].max(1).into());
        Self { old: old.try_into().unwrap_or(u64::MAX), ..self }
    }

    /// NEW less OLD.
    pub fn delta(self) -> i128 {
        i128::from(self.new) - i128::from(self.old)
    }

    /// Whether the difference is beyond the noise.
    pub fn is_real(self) -> bool {
        self.old.abs_diff(self.new) > self.noise
    }

    /// The difference in percent of OLD, unless that is 0.
    pub fn percent(self) -> Option<f64> {
        (self.old > 0).then(|| self.delta() as f64 / self.old as f64 * 100.0)
    }
}

/// The unit that both profiles are compared in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Unit {
    Instructions,
    /// Any other cost that is counted exactly.
    Counts,
    Nanoseconds,
    /// For programs sampled from start to end.
    CpuNanoseconds,
    /// For processes sampled for a while, which need not be the same while.
    CpuNanosecondsPerSecond,
    /// Where the rate is not known.
    Samples,
    /// The counts of `stat` or the periods of samples, for programs counted from start to end.
    Events,
    /// The same, for processes counted for a while.
    EventsPerSecond,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Scale {
    pub unit: Unit,
    /// What one sample of each profile is worth, or one unit of its cost if it has no samples.
    weights: [f64; 2],
    /// How much of its own cost a sample of each profile has, on average.
    periods: [f64; 2],
}

impl Scale {
    pub(super) fn of(sides: [&Profile; 2], cost: CostPair) -> Result<Self, Error> {
        let plain = |unit| Self { unit, weights: [1.0; 2], periods: [1.0; 2] };
        let costs = [0, 1].map(|side| &sides[side].costs[cost[side]]);
        // The rate is that of the default cost, whose samples then stand for CPU time.
        let rates = [0, 1].map(|side| if cost[side] == Cost::DEFAULT { sides[side].rate_hz() } else { 0 });
        if costs[0].name != costs[1].name && rates.contains(&0) {
            let [old, new] = costs.map(|cost| &cost.name);
            return Err(Error::Unsuited(format!(
                "OLD shows {old} and NEW {new}; give --cost a name that both have"
            )));
        }
        let periods = [0, 1].map(|side| match sides[side].count_samples(cost[side]) {
            0 => 1.0,
            samples => sides[side].sums_of(cost[side]).total() as f64 / samples as f64,
        });
        let is_time = |side: usize| costs[side].unit == whycpu_profile::Unit::Nanoseconds;
        let (whole, per_second, weights) = match imported::compared_like(sides) {
            Kind::Exact | Kind::Decode if *costs[0] == Cost::instructions() => {
                return Ok(plain(Unit::Instructions));
            }
            Kind::Exact | Kind::Decode => return Ok(plain(Unit::Counts)),
            Kind::Trace => return Ok(plain(Unit::Nanoseconds)),
            Kind::Stat => (Unit::Events, Unit::EventsPerSecond, [1.0; 2]),
            _ if is_time(0) && is_time(1) || !rates.contains(&0) => {
                let weights = [0, 1]
                    .map(|side| if is_time(side) { periods[side] } else { 1e9 / f64::from(rates[side]) });
                (Unit::CpuNanoseconds, Unit::CpuNanosecondsPerSecond, weights)
            }
            _ if *costs[0] == Cost::samples() => return Ok(plain(Unit::Samples)),
            _ => (Unit::Events, Unit::EventsPerSecond, periods),
        };
        let ran_to_end = sides.iter().all(|side| matches!(side.run.ending, Ending::Exited(_)));
        let seconds = sides.map(|side| side.run.duration_ns.unwrap_or(0) as f64 / 1e9);
        let are_files = sides.iter().all(|side| side.run.import.is_some());
        if ran_to_end || are_files || seconds.contains(&0.0) {
            return Ok(Self { unit: whole, weights, periods });
        }
        Ok(Self { unit: per_second, weights: [0, 1].map(|side| weights[side] / seconds[side]), periods })
    }

    /// The change in the event whose canonical name is `event`.
    pub(super) fn event_change(&self, event: &str, counts: [u64; 2]) -> Change {
        let is_steady =
            self.unit == Unit::Events && matches!(event, "instructions" | "branches" | "branch-instructions");
        self.drifting(counts, if is_steady { STEADY_DRIFT } else { DRIFT })
    }

    pub fn change(&self, costs: [u64; 2]) -> Change {
        if self.unit.is_exact() {
            return Change::exact(costs);
        }
        self.drifting(costs, DRIFT)
    }

    fn drifting(&self, costs: [u64; 2], drift: f64) -> Change {
        let samples = [0, 1].map(|side| costs[side] as f64 / self.periods[side]);
        let [old, new] = [0, 1].map(|side| samples[side] * self.weights[side]);
        // If nothing changed, both counts are Poisson draws around the same cost.
        let expected =
            (samples[0] + samples[1]) / self.weights.iter().map(|weight| weight.recip()).sum::<f64>();
        let chance = match self.unit {
            Unit::Nanoseconds => 0.0,
            _ => DEVIATIONS * (expected * self.weights.iter().sum::<f64>()).sqrt(),
        };
        let noise = (chance.powi(2) + (drift * expected).powi(2)).sqrt();
        let [old, new, noise] = [old, new, noise].map(|value| value.round() as u64);
        Change { old, new, noise }
    }
}

impl Unit {
    /// A cost for a table.
    pub(super) fn show(self, cost: u64) -> String {
        match self {
            Self::Instructions | Self::Counts | Self::Samples | Self::Events => grouped(cost),
            Self::EventsPerSecond => format!("{}/s", grouped(cost)),
            Self::Nanoseconds | Self::CpuNanoseconds => duration(cost),
            Self::CpuNanosecondsPerSecond => format!("{}/s", duration(cost)),
        }
    }

    pub(super) fn is_exact(self) -> bool {
        matches!(self, Self::Instructions | Self::Counts)
    }

    pub(crate) fn is_time(self) -> bool {
        matches!(self, Self::Nanoseconds | Self::CpuNanoseconds | Self::CpuNanosecondsPerSecond)
    }

    /// What is compared, as the subject of a sentence, where OLD and NEW show `cost`.
    pub(super) fn subject(self, cost: &Cost) -> String {
        match self {
            Self::CpuNanoseconds | Self::CpuNanosecondsPerSecond => "CPU time".into(),
            _ => cost
                .plural
                .chars()
                .take(1)
                .flat_map(char::to_uppercase)
                .chain(cost.plural.chars().skip(1))
                .collect(),
        }
    }
}
