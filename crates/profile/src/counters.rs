//! Processor event counts: in total, for each CPU or thread, and over time.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// What `stat` counted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counters {
    /// The events, in the order of [`Readings::counts`].
    pub events: Vec<CountedEvent>,
    /// The derived metrics, in the order of [`Readings::metrics`].
    pub metrics: Vec<Metric>,
    /// Whether the machine has hardware counters.
    pub pmu: bool,
    /// The whole measurement, or the mean of [`Counters::runs`].
    pub total: Period,
    /// Its intervals, if any were asked for.
    pub intervals: Vec<Period>,
    /// Each run, if it was repeated.
    pub runs: Vec<Period>,
}

/// An event that was asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CountedEvent {
    /// Its name as typed.
    pub name: String,
    /// Its name in the catalogue, without modifiers.
    pub canonical: String,
    /// What it counts.
    pub description: String,
    /// The unit of a count times [`CountedEvent::scale`]: `ns`, `Joules`, or empty for occurrences.
    pub unit: String,
    /// One count in that unit.
    pub scale: f64,
    /// Whether it needs a hardware counter, which it may have to share.
    pub hardware: bool,
    /// Whether kernel mode was left out for lack of rights.
    pub user_only: bool,
    /// Why it cannot be counted here.
    pub problem: Option<String>,
}

/// A figure that is derived from counts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metric {
    /// Its name, such as `instructions-per-cycle`.
    pub name: String,
    /// What it means.
    pub help: String,
    /// How its value reads.
    pub unit: MetricUnit,
}

/// How the value of a metric reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MetricUnit {
    /// A plain number.
    Number,
    /// A share, where 1 is the whole.
    Ratio,
    /// Cycles a second.
    Hertz,
}

/// The counts of one stretch of time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Period {
    /// When it ended.
    pub end_ns: u64,
    /// How long it lasted.
    pub duration_ns: u64,
    /// The same, in ticks of the processor's constant-rate time stamp.
    pub ticks: u64,
    /// The sum over all places first, then each CPU or thread if they were told apart.
    pub rows: Vec<Readings>,
}

/// Where counts were taken.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Place {
    /// Everywhere that was measured.
    #[default]
    Total,
    /// One CPU.
    Cpu(u32),
    /// One thread.
    Thread {
        /// Its process.
        pid: u32,
        /// Its id.
        tid: u32,
        /// Its name when last seen.
        name: String,
    },
}

/// Every event and metric at one place.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Readings {
    /// The place.
    pub place: Place,
    /// One for each of [`Counters::events`].
    pub counts: Vec<Count>,
    /// One for each of [`Counters::metrics`]. `None` where an input is unknown or the divisor is 0.
    pub metrics: Vec<Option<f64>>,
}

/// One event at one place in one period.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Count {
    /// The count, scaled up to [`Count::enabled_ns`]. `None` if it was not counted.
    pub value: Option<u64>,
    /// How long there was something to count, summed over CPUs or threads.
    pub enabled_ns: u64,
    /// For how much of that time the event had a counter.
    pub running_ns: u64,
}

impl Place {
    /// The CPU, if this is one.
    pub fn cpu(&self) -> Option<u32> {
        if let Self::Cpu(cpu) = self { Some(*cpu) } else { None }
    }
}

impl Count {
    /// The share of the time that it was counted. `None` if there was no such time.
    pub fn coverage(self) -> Option<f64> {
        (self.enabled_ns > 0).then(|| self.running_ns as f64 / self.enabled_ns as f64)
    }

    /// Whether the value was scaled up by more than the skew between two reads explains.
    pub fn is_estimate(self) -> bool {
        self.value.is_some() && self.coverage().is_some_and(|share| share < 0.999)
    }
}

impl Readings {
    /// Adds the counts of `other`. A count that either lacks is unknown, and so is every metric.
    fn add(&mut self, other: &Self) {
        for (sum, count) in self.counts.iter_mut().zip(&other.counts) {
            sum.value = sum.value.zip(count.value).and_then(|(sum, value)| sum.checked_add(value));
            sum.enabled_ns = sum.enabled_ns.saturating_add(count.enabled_ns);
            sum.running_ns = sum.running_ns.saturating_add(count.running_ns);
        }
        self.metrics.fill(None);
    }
}

impl Period {
    /// Adds the counts of a `later` period, place by place. Metrics must be derived again.
    pub(crate) fn extend(&mut self, later: &Self) {
        self.end_ns = later.end_ns;
        self.duration_ns = self.duration_ns.saturating_add(later.duration_ns);
        self.ticks = self.ticks.saturating_add(later.ticks);
        let mut rows: FxHashMap<Place, usize> =
            self.rows.iter().map(|row| row.place.clone()).zip(0..).collect();
        for row in &later.rows {
            match rows.remove(&row.place) {
                Some(index) => self.rows[index].add(row),
                None => self.rows.push(row.clone()),
            }
        }
    }

    /// The sum over all places.
    pub fn sum(&self) -> &Readings {
        &self.rows[0]
    }

    /// Each CPU or thread.
    pub fn parts(&self) -> &[Readings] {
        &self.rows[1..]
    }
}

/// Two results that count different events, and so have no sum.
pub(crate) struct OtherEvents;

impl Counters {
    /// Adds the totals of another machine or run, which must have the same events. Only the sum over all
    /// places is left, and metrics must be derived again.
    pub(crate) fn add(&mut self, other: &Self) -> Result<(), OtherEvents> {
        let alike = |(ours, theirs): (&CountedEvent, &CountedEvent)| {
            (&ours.name, ours.scale) == (&theirs.name, theirs.scale)
        };
        if self.events.len() != other.events.len() || !self.events.iter().zip(&other.events).all(alike) {
            return Err(OtherEvents);
        }
        self.intervals.clear();
        self.runs.clear();
        self.total.rows.truncate(1);
        self.total.rows[0].add(other.total.sum());
        self.total.duration_ns = self.total.duration_ns.max(other.total.duration_ns);
        self.total.end_ns = self.total.duration_ns;
        self.total.ticks = self.total.ticks.max(other.total.ticks);
        for (ours, theirs) in self.events.iter_mut().zip(&other.events) {
            ours.user_only |= theirs.user_only;
        }
        Ok(())
    }

    /// The mean and the sample standard deviation over the runs of a figure that `pick` takes from each.
    pub fn spread(&self, pick: impl Fn(&Period) -> Option<f64>) -> Option<(f64, f64)> {
        let values: Vec<f64> = self.runs.iter().filter_map(pick).collect();
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        (values.len() > 1).then(|| (mean, (squares / (values.len() - 1) as f64).sqrt()))
    }

    pub(crate) fn is_sound(&self) -> bool {
        let complete =
            |row: &Readings| row.counts.len() == self.events.len() && row.metrics.len() == self.metrics.len();
        self.intervals.iter().chain(&self.runs).chain([&self.total]).all(|period| {
            period.rows.first().is_some_and(|row| row.place == Place::Total)
                && period.rows.iter().all(complete)
        })
    }
}
