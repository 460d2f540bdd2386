//! Counters and metrics as charts over time, and as heat maps by CPU.

use super::chart::{self, MOST_POINTS};
use super::safe;
use crate::term::UNKNOWN;
use crate::text::stat;
use std::fmt::Write;
use whycpu_profile::{Count, Counters, Period, Readings};

/// The cells of all heat maps over time together, which sets how many intervals share a cell.
const MOST_CELLS: usize = 12_000;
const MOST_MAPS: usize = 8;

/// A metric, or an event's count per second.
#[derive(Clone, Copy)]
enum Series {
    Metric(usize),
    Event(usize),
}

#[derive(Clone, Copy)]
struct Charts<'a>(&'a Counters);

pub(super) fn draw(counters: &Counters) -> String {
    let charts = Charts(counters);
    let series =
        (0..counters.metrics.len()).map(Series::Metric).chain((0..counters.events.len()).map(Series::Event));
    let series: Vec<_> = series
        .filter(|&series| charts.value(series, &counters.total, counters.total.sum()).is_some())
        .collect();
    let cpus: Vec<u32> = counters.total.parts().iter().filter_map(|row| row.place.cpu()).collect();
    let card = |title: &str, class: &str, body: String| match body.is_empty() {
        true => body,
        false => format!("<section><h2>{title}</h2><div class={class}>{body}</div></section>\n"),
    };
    let timed = || series.iter().filter(|_| counters.intervals.len() > 1);
    let mapped: Vec<_> = timed().filter(|_| !cpus.is_empty()).take(MOST_MAPS).collect();
    let columns =
        (MOST_CELLS / (mapped.len() * cpus.len()).max(1)).clamp(1, 120).min(counters.intervals.len());
    [
        card("Over time", "charts", timed().map(|&series| charts.over_time(series)).collect()),
        card("By CPU", "scroll", if cpus.is_empty() { String::new() } else { charts.by_cpu(&series) }),
        card(
            "By CPU over time",
            "charts",
            mapped.iter().map(|&&series| charts.heat_map(series, &cpus, columns)).collect(),
        ),
    ]
    .concat()
}

fn peak<'a>(values: impl IntoIterator<Item = &'a f64>) -> f64 {
    values.into_iter().fold(0.0, |peak, value| value.max(peak))
}

impl Charts<'_> {
    fn name(self, series: Series) -> String {
        safe(match series {
            Series::Metric(index) => &self.0.metrics[index].name,
            Series::Event(index) => &self.0.events[index].name,
        })
    }

    fn value(self, series: Series, period: &Period, row: &Readings) -> Option<f64> {
        let value = match series {
            Series::Metric(index) => row.metrics[index]?,
            Series::Event(index) => row.counts[index].value? as f64 * 1e9 / period.duration_ns as f64,
        };
        value.is_finite().then_some(value)
    }

    fn text(self, series: Series, value: f64) -> String {
        safe(&match series {
            _ if value.is_nan() => UNKNOWN.into(),
            Series::Metric(index) => stat::metric(&self.0.metrics[index], Some(value)),
            Series::Event(index) => {
                stat::count(
                    &self.0.events[index],
                    Count { value: Some(value.round() as u64), ..Count::default() },
                ) + "/s"
            }
        })
    }

    /// The series in `points` parts, in the row of each interval that `row` picks.
    fn points(self, series: Series, points: usize, row: impl Fn(&Period) -> Option<&Readings>) -> Vec<f64> {
        let values = self.0.intervals.iter().map(|period| self.value(series, period, row(period)?));
        chart::resampled(values, self.0.intervals.len() as u64, points)
    }

    fn figure(self, series: Series, note: &str, chart: &str) -> String {
        let length = self.0.intervals.iter().fold(0u64, |sum, period| sum.saturating_add(period.duration_ns));
        let (name, axis) = (self.name(series), chart::axis(length.max(1), 5));
        format!("<figure><figcaption><b>{name}</b> <i>{note}</i></figcaption>{chart}{axis}</figure>\n")
    }

    fn over_time(self, series: Series) -> String {
        let values =
            self.points(series, self.0.intervals.len().min(MOST_POINTS), |period| Some(period.sum()));
        let overall = self.value(series, &self.0.total, self.0.total.sum()).unwrap_or(f64::NAN);
        let note =
            format!("{} overall, up to {}", self.text(series, overall), self.text(series, peak(&values)));
        self.figure(
            series,
            &note,
            &chart::areas(&[("series", &values)], values.len() as f64, peak(&values) * 1.1),
        )
    }

    fn heat_map(self, series: Series, cpus: &[u32], columns: usize) -> String {
        let of_cpu = |(place, &cpu): (usize, &u32)| {
            self.points(series, columns, |period| {
                let is_it = |row: &&Readings| row.place.cpu() == Some(cpu);
                period.parts().get(place).filter(is_it).or_else(|| period.parts().iter().find(is_it))
            })
        };
        let rows: Vec<Vec<f64>> = cpus.iter().enumerate().map(of_cpu).collect();
        let full = peak(rows.iter().flatten());
        let mut svg =
            format!("<svg class=heat viewBox=\"0 0 {columns} {}\" preserveAspectRatio=none>", cpus.len());
        for (y, (row, cpu)) in rows.iter().zip(cpus).enumerate() {
            for (x, &value) in row.iter().enumerate().filter(|(_, value)| **value > 0.0) {
                let (heat, text) = (value / full, self.text(series, value));
                let _ = write!(
                    svg,
                    "<path d=\"M{x} {y}h1v1h-1\" opacity={heat:.2}><title>CPU {cpu}: {text}</title></path>"
                );
            }
        }
        let note = format!("CPU {} at the top; full colour is {}", cpus[0], self.text(series, full));
        self.figure(series, &note, &(svg + "</svg>"))
    }

    /// A row for each CPU and a column for each series, coloured by its share of the column's largest.
    fn by_cpu(self, series: &[Series]) -> String {
        let total = &self.0.total;
        let column = |&series: &Series| -> Vec<f64> {
            total.parts().iter().map(|row| self.value(series, total, row).unwrap_or(f64::NAN)).collect()
        };
        let columns: Vec<_> = series.iter().map(column).map(|values| (peak(&values), values)).collect();
        let mut table = "<table class=heat><thead><tr><th class=number>CPU".to_owned();
        table.extend(series.iter().map(|&series| format!("<th>{}", self.name(series))));
        table += "<tbody>";
        for (index, cpu) in
            total.parts().iter().enumerate().filter_map(|(index, row)| Some((index, row.place.cpu()?)))
        {
            let _ = write!(table, "<tr><td class=number>{cpu}");
            for (&series, (full, values)) in series.iter().zip(&columns) {
                let heat = (values[index] / full * 100.0) as u8;
                let _ = write!(table, "<td style=--warmth:{heat}%>{}", self.text(series, values[index]));
            }
        }
        table + "</table>"
    }
}
