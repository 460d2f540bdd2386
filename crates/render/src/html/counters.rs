//! Counters and metrics as charts over time, and as heat maps by CPU.

use super::chart::{MOST_POINTS, Readout, Steps};
use super::safe;
use crate::term::{UNKNOWN, neutralise};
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

/// The intervals that one step of a chart stands for. What is not known is NaN, which draws nothing.
#[derive(Clone, Copy)]
struct Point {
    mean: f64,
    peak: f64,
}

pub(super) fn draw(counters: &Counters, readouts: &mut Vec<Readout>) -> String {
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
        card("Over time", "charts", timed().map(|&series| charts.over_time(series, readouts)).collect()),
        card("By CPU", "scroll", if cpus.is_empty() { String::new() } else { charts.by_cpu(&series) }),
        card(
            "By CPU over time",
            "charts",
            mapped.iter().map(|&&series| charts.heat_map(series, &cpus, columns, readouts)).collect(),
        ),
    ]
    .concat()
}

fn peak<'a>(values: impl IntoIterator<Item = &'a f64>) -> f64 {
    values.into_iter().fold(0.0, |peak, value| value.max(peak))
}

impl Charts<'_> {
    fn name(self, series: Series) -> String {
        neutralise(match series {
            Series::Metric(index) => &self.0.metrics[index].name,
            Series::Event(index) => &self.0.events[index].name,
        })
        .into()
    }

    fn value(self, series: Series, period: &Period, row: &Readings) -> Option<f64> {
        let value = match series {
            Series::Metric(index) => row.metrics[index]?,
            Series::Event(index) => row.counts[index].value? as f64 * 1e9 / period.duration_ns as f64,
        };
        value.is_finite().then_some(value)
    }

    fn text(self, series: Series, value: f64) -> String {
        neutralise(&match series {
            _ if value.is_nan() => UNKNOWN.into(),
            Series::Metric(index) => stat::metric(&self.0.metrics[index], Some(value)),
            Series::Event(index) => {
                stat::count(
                    &self.0.events[index],
                    Count { value: Some(value.round() as u64), ..Count::default() },
                ) + "/s"
            }
        })
        .into()
    }

    /// The intervals in at most `steps` runs.
    fn runs(&self, steps: usize) -> impl Iterator<Item = &[Period]> {
        self.0.intervals.chunks(self.0.intervals.len().div_ceil(steps).max(1))
    }

    fn steps(self, steps: usize) -> Steps {
        let start = self.0.intervals.first().map(|first| first.end_ns.saturating_sub(first.duration_ns));
        Steps(start.into_iter().chain(self.runs(steps).filter_map(|run| Some(run.last()?.end_ns))).collect())
    }

    /// The series in at most `steps` points, in the row of each interval that `row` picks.
    fn points(self, series: Series, steps: usize, row: impl Fn(&Period) -> Option<&Readings>) -> Vec<Point> {
        let point = |run: &[Period]| {
            let known =
                run.iter().filter_map(|it| Some((self.value(series, it, row(it)?)?, it.duration_ns as f64)));
            let (sum, time, peak) = known.fold((0.0, 0.0, f64::NAN), |(sum, time, peak), (value, length)| {
                (sum + value * length, time + length, value.max(peak))
            });
            Point { mean: sum / time, peak }
        };
        self.runs(steps).map(point).collect()
    }

    fn texts(self, series: Series, points: &[Point]) -> Vec<String> {
        let text = |point: &Point| match [point.mean, point.peak].map(|value| self.text(series, value)) {
            [mean, peak] if mean == peak => mean,
            [mean, peak] => format!("{mean} on average, up to {peak}"),
        };
        points.iter().map(text).collect()
    }

    fn figure(self, series: Series, note: &str, chart: &str, steps: &Steps) -> String {
        let (name, note, axis) = (safe(&self.name(series)), safe(note), steps.axis(5));
        format!("<figure><figcaption><b>{name}</b> <i>{note}</i></figcaption>{chart}{axis}</figure>\n")
    }

    fn over_time(self, series: Series, readouts: &mut Vec<Readout>) -> String {
        let (steps, points) =
            (self.steps(MOST_POINTS), self.points(series, MOST_POINTS, |it| Some(it.sum())));
        let (means, peaks): (Vec<_>, Vec<_>) = points.iter().map(|point| (point.mean, point.peak)).unzip();
        let overall = self.value(series, &self.0.total, self.0.total.sum()).unwrap_or(f64::NAN);
        let [overall, top] = [overall, peak(&peaks)].map(|value| self.text(series, value));
        let layers = [("peak", &peaks[..]), ("series", &means)];
        let areas = steps.areas(&layers[usize::from(points.len() == self.0.intervals.len())..], peak(&peaks));
        let chart =
            steps.chart(&areas, 100, vec![(self.name(series), self.texts(series, &points))], readouts);
        let chart = format!("<div class=scale>{}</div>{chart}", safe(&top));
        self.figure(series, &format!("{overall} overall, up to {top}"), &chart, &steps)
    }

    fn heat_map(self, series: Series, cpus: &[u32], columns: usize, readouts: &mut Vec<Readout>) -> String {
        let of_cpu = |(place, &cpu): (usize, &u32)| {
            self.points(series, columns, |period| {
                let is_it = |row: &&Readings| row.place.cpu() == Some(cpu);
                period.parts().get(place).filter(is_it).or_else(|| period.parts().iter().find(is_it))
            })
        };
        let (steps, rows): (_, Vec<_>) = (self.steps(columns), cpus.iter().enumerate().map(of_cpu).collect());
        let (full, mut cells) = (peak(rows.iter().flatten().map(|point| &point.mean)), String::new());
        for (y, row) in rows.iter().enumerate() {
            for (step, point) in row.iter().enumerate().filter(|(_, point)| point.mean > 0.0) {
                let (heat, left, right) = (point.mean / full, steps.x(step), steps.x(step + 1));
                let _ =
                    write!(cells, "<path class=user d=\"M{left} {y}H{right}v1H{left}\" opacity={heat:.2} />");
            }
        }
        let told = rows.iter().zip(cpus).map(|(row, cpu)| (format!("CPU {cpu}"), self.texts(series, row)));
        let note = format!("CPU {} at the top; full colour is {}", cpus[0], self.text(series, full));
        self.figure(series, &note, &steps.chart(&cells, cpus.len(), told.collect(), readouts), &steps)
    }

    /// A row for each CPU and a column for each series, coloured by its share of the column's largest.
    fn by_cpu(self, series: &[Series]) -> String {
        let total = &self.0.total;
        let column = |&series: &Series| -> Vec<f64> {
            total.parts().iter().map(|row| self.value(series, total, row).unwrap_or(f64::NAN)).collect()
        };
        let columns: Vec<_> = series.iter().map(column).map(|values| (peak(&values), values)).collect();
        let mut table = "<table class=heat><thead><tr><th class=number>CPU".to_owned();
        table.extend(series.iter().map(|&series| format!("<th>{}", safe(&self.name(series)))));
        table += "<tbody>";
        for (index, cpu) in
            total.parts().iter().enumerate().filter_map(|(index, row)| Some((index, row.place.cpu()?)))
        {
            let _ = write!(table, "<tr><td class=number>{cpu}");
            for (&series, (full, values)) in series.iter().zip(&columns) {
                let heat = (values[index] / full * 100.0) as u8;
                let _ =
                    write!(table, "<td style=--warmth:{heat}%>{}", safe(&self.text(series, values[index])));
            }
        }
        table + "</table>"
    }
}
