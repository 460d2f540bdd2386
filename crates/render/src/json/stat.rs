//! The summary of `stat`.

use serde::Serialize;
use whycpu_profile::{Counters, MetricUnit, Period, Place, Readings};

#[derive(Serialize)]
pub(super) struct Summary<'a> {
    pmu: bool,
    #[serde(flatten)]
    total: Figures<'a>,
    intervals: Vec<Stretch<'a>>,
    runs: Vec<Stretch<'a>>,
}

#[derive(Serialize)]
struct Stretch<'a> {
    end_ns: u64,
    duration_ns: u64,
    #[serde(flatten)]
    figures: Figures<'a>,
}

#[derive(Serialize)]
struct Figures<'a> {
    elapsed_cycles: u64,
    #[serde(flatten)]
    lists: Lists<'a>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    threads: Vec<Thread<'a>>,
}

#[derive(Serialize)]
struct Thread<'a> {
    pid: u32,
    tid: u32,
    name: &'a str,
    #[serde(flatten)]
    lists: Lists<'a>,
}

#[derive(Default, Serialize)]
struct Lists<'a> {
    counters: Vec<Counter<'a>>,
    metrics: Vec<Metric<'a>>,
}

#[derive(Serialize)]
struct Counter<'a> {
    event: &'a str,
    cpu: Option<u32>,
    count: Option<u64>,
    enabled_ns: u64,
    running_ns: u64,
    /// Said once, in the total of the whole measurement.
    #[serde(flatten)]
    about: Option<AboutCounter<'a>>,
}

#[derive(Serialize)]
struct AboutCounter<'a> {
    unit: Option<&'a str>,
    scale: f64,
    user_only: bool,
    problem: Option<&'a str>,
    stddev: Option<f64>,
}

#[derive(Serialize)]
struct Metric<'a> {
    name: &'a str,
    cpu: Option<u32>,
    value: Option<f64>,
    #[serde(flatten)]
    about: Option<AboutMetric<'a>>,
}

#[derive(Serialize)]
struct AboutMetric<'a> {
    unit: MetricUnit,
    help: &'a str,
    stddev: Option<f64>,
}

impl<'a> Summary<'a> {
    pub fn of(counters: &'a Counters) -> Self {
        let stretch = |period: &'a Period| Stretch {
            end_ns: period.end_ns,
            duration_ns: period.duration_ns,
            figures: Figures::of(counters, period),
        };
        let mut total = Figures::of(counters, &counters.total);
        for (index, (row, event)) in total.lists.counters.iter_mut().zip(&counters.events).enumerate() {
            row.about = Some(AboutCounter {
                unit: (!event.unit.is_empty()).then_some(&event.unit),
                scale: event.scale,
                user_only: event.user_only,
                problem: event.problem.as_deref(),
                stddev: deviation(counters, |run| run.sum().counts[index].value.map(|value| value as f64)),
            });
        }
        for (index, (row, metric)) in total.lists.metrics.iter_mut().zip(&counters.metrics).enumerate() {
            let stddev = deviation(counters, |run| run.sum().metrics[index]);
            row.about = Some(AboutMetric { unit: metric.unit, help: &metric.help, stddev });
        }
        let [intervals, runs] =
            [&counters.intervals, &counters.runs].map(|all| all.iter().map(stretch).collect());
        Self { pmu: counters.pmu, total, intervals, runs }
    }
}

impl<'a> Figures<'a> {
    fn of(counters: &'a Counters, period: &'a Period) -> Self {
        let mut figures = Self { elapsed_cycles: period.ticks, lists: Lists::default(), threads: Vec::new() };
        for row in &period.rows {
            if let Place::Thread { pid, tid, name } = &row.place {
                let mut lists = Lists::default();
                lists.add(counters, row);
                figures.threads.push(Thread { pid: *pid, tid: *tid, name, lists });
            } else {
                figures.lists.add(counters, row);
            }
        }
        figures
    }
}

impl<'a> Lists<'a> {
    fn add(&mut self, counters: &'a Counters, row: &Readings) {
        let cpu = row.place.cpu();
        self.counters.extend(counters.events.iter().zip(&row.counts).map(|(event, count)| Counter {
            event: &event.name,
            cpu,
            count: count.value,
            enabled_ns: count.enabled_ns,
            running_ns: count.running_ns,
            about: None,
        }));
        let metrics = counters.metrics.iter().zip(&row.metrics);
        self.metrics.extend(metrics.map(|(metric, &value)| Metric {
            name: &metric.name,
            cpu,
            value,
            about: None,
        }));
    }
}

fn deviation(counters: &Counters, pick: impl Fn(&Period) -> Option<f64>) -> Option<f64> {
    counters.spread(pick).map(|(_, deviation)| deviation)
}
