//! Running totals in the text formats of Prometheus and OpenMetrics.

use std::collections::HashSet;
use std::fmt::{Display, Write};
use whycpu_profile::{Count, CountedEvent, Counters, MetricUnit, Readings};

/// The two formats, which differ in how they name a counter's family and in how they end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// Prometheus's text format 0.0.4.
    Prometheus,
    /// OpenMetrics 1.0.
    OpenMetrics,
}

/// Rows that share their events and metrics: the CPUs, or the cgroups.
#[derive(Clone, Debug)]
pub struct Section<'a> {
    /// What the names of its families start with, such as `whycpu_cgroup`.
    pub prefix: &'a str,
    /// The label that tells its rows apart.
    pub label: &'a str,
    /// Its events and metrics.
    pub counters: &'a Counters,
    /// The indices of the events to show.
    pub events: Vec<usize>,
    /// The indices of the metrics to show.
    pub metrics: Vec<usize>,
    /// Each row with the value of its label.
    pub rows: Vec<(String, Readings)>,
}

struct Exposition {
    text: String,
    dialect: Dialect,
}

impl Dialect {
    /// The value of the `Content-Type` header.
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Prometheus => "text/plain; version=0.0.4; charset=utf-8",
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
        }
    }
}

/// The answer to a scrape. A count that is unknown has no sample.
pub fn exposition(pmu: bool, sections: &[Section], dialect: Dialect) -> String {
    let mut out = Exposition { text: String::new(), dialect };
    out.family("whycpu_pmu_present", "Whether this machine has hardware counters");
    let _ = writeln!(out.text, "whycpu_pmu_present {}", u8::from(pmu));
    sections.iter().filter(|section| !section.rows.is_empty()).for_each(|section| out.section(section));
    if dialect == Dialect::OpenMetrics {
        out.text += "# EOF\n";
    }
    out.text
}

impl Exposition {
    fn section(&mut self, section: &Section) {
        let Section { prefix, counters, .. } = section;
        let rows: Vec<_> = section
            .rows
            .iter()
            .map(|(value, row)| (format!("{}=\"{}\"", section.label, escape(value)), row))
            .collect();
        let mut seen = HashSet::new();
        let mut events: Vec<(String, String, usize)> = (section.events.iter())
            .map(|&index| (&counters.events[index], index))
            .filter(|(event, _)| seen.insert(&event.name))
            .map(|(event, index)| {
                (family_of(prefix, event), format!("event=\"{}\"", escape(&event.name)), index)
            })
            .collect();
        events.sort();

        let available = format!("{prefix}_event_available");
        self.family(&available, "Whether the event can be counted on this machine");
        for (_, label, index) in &events {
            self.sample(&available, &[label], Some(u8::from(counters.events[*index].problem.is_none())));
        }
        events.retain(|(.., index)| counters.events[*index].problem.is_none());
        for family in events.chunk_by(|a, b| a.0 == b.0) {
            self.family(&family[0].0, &counters.events[family[0].2].description);
            for ((name, label, index), (place, row)) in
                family.iter().flat_map(|event| rows.iter().map(move |row| (event, row)))
            {
                let (event, value) = (&counters.events[*index], row.counts[*index].value);
                match (event.unit.as_str(), event.scale) {
                    ("ns", _) => self.sample(name, &[place, label], value.map(seconds)),
                    (_, 1.0) => self.sample(name, &[place, label], value),
                    (_, scale) => self.sample(name, &[place, label], value.map(|value| value as f64 * scale)),
                }
            }
        }

        events.retain(|(.., index)| counters.events[*index].hardware);
        let mut time = |name: &str, help: &str, pick: fn(Count) -> u64| {
            let name = format!("{prefix}_event_{name}_seconds_total");
            self.family(&name, help);
            for ((_, label, index), (place, row)) in
                events.iter().flat_map(|event| rows.iter().map(move |row| (event, row)))
            {
                self.sample(&name, &[place, label], Some(seconds(pick(row.counts[*index]))));
            }
        };
        if !events.is_empty() {
            time("enabled", "Time for which there was something to count", |count| count.enabled_ns);
            time("running", "The part of that time in which the event had a counter", |count| {
                count.running_ns
            });
        }

        for &index in &section.metrics {
            let metric = &counters.metrics[index];
            let unit = match metric.unit {
                MetricUnit::Number => "",
                MetricUnit::Ratio => "_ratio",
                MetricUnit::Hertz => "_hertz",
            };
            let name = format!(
                "{prefix}_{}{unit}",
                identifier(metric.name.trim_end_matches("-rate").trim_end_matches("-share"))
            );
            self.family(&name, &metric.help);
            rows.iter().for_each(|(place, row)| self.sample(&name, &[place], row.metrics[index]));
        }
    }

    /// Starts a family: a counter if its name ends with `_total`, else a gauge.
    fn family(&mut self, name: &str, help: &str) {
        let (name, kind) = match (name.strip_suffix("_total"), self.dialect) {
            (Some(stem), Dialect::OpenMetrics) => (stem, "counter"),
            (Some(_), Dialect::Prometheus) => (name, "counter"),
            (None, _) => (name, "gauge"),
        };
        // The two formats disagree on whether a quote is escaped here.
        let _ =
            writeln!(self.text, "# HELP {name} {}\n# TYPE {name} {kind}", escape(&help.replace('"', "'")));
    }

    fn sample(&mut self, name: &str, labels: &[&String], value: Option<impl Display>) {
        let Some(value) = value else { return };
        self.text += name;
        for (index, label) in labels.iter().enumerate() {
            self.text.extend([if index == 0 { "{" } else { "," }, label]);
        }
        let _ = writeln!(self.text, "}} {value}");
    }
}

fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

fn family_of(prefix: &str, event: &CountedEvent) -> String {
    let unit = if event.unit == "ns" { "seconds" } else { &event.unit };
    format!("{}_total", identifier(&format!("{prefix} {} {unit}", event.canonical)))
}

fn identifier(text: &str) -> String {
    /// Prometheus takes these for units unless they join the word before, as in `l1d` for AMD's `l1_d`.
    const LIKE_UNITS: [&str; 9] = ["b", "d", "h", "m", "s", "ms", "us", "ns", "sec"];
    let text = text.to_ascii_lowercase();
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.flat_map(|word| [if LIKE_UNITS.contains(&word) { "" } else { "_" }, word]).skip(1).collect()
}

fn escape(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
}
