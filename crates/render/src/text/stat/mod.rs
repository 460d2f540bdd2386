//! The report on counters.

mod grid;
pub mod pdump;

pub use grid::Grid;

use crate::Options;
use crate::term::{Cell, Column, Page, Table, Tone, UNKNOWN, counted, duration, grouped, percent};
use whycpu_profile::{Count, CountedEvent, Counters, Metric, MetricUnit, Period, Place, Profile, Readings};

/// A count with its unit.
pub fn count(event: &CountedEvent, count: Count) -> String {
    count.value.map_or("not counted".to_owned(), |value| match event.unit.as_str() {
        "ns" => duration(value),
        "" if event.scale == 1.0 => grouped(value),
        unit => format!("{:.2} {}", value as f64 * event.scale, crate::term::neutralise(unit))
            .trim_end()
            .to_owned(),
    })
}

/// A metric's value with its unit.
pub fn metric(metric: &Metric, value: Option<f64>) -> String {
    value.map_or(UNKNOWN.to_owned(), |value| match metric.unit {
        MetricUnit::Ratio => percent(value),
        MetricUnit::Hertz => format!("{:.2} GHz", value / 1e9),
        MetricUnit::Number if value > 0.0 && value < 0.005 => "<0.01".to_owned(),
        MetricUnit::Number => format!("{value:.2}"),
    })
}

pub(super) fn answer(profile: &Profile) -> String {
    let target = &profile.run.target;
    let Some(counters) = &profile.counters else { return format!("{target}: nothing was counted.") };
    let (sum, elapsed) = (counters.total.sum(), duration(counters.total.duration_ns));
    let figure = |name| {
        let mut metrics = counters.metrics.iter().zip(&sum.metrics);
        metrics
            .find(|(known, value)| known.name == name && value.is_some())
            .map(|(known, value)| metric(known, *value))
    };
    let idle = sum.counts.iter().any(|count| count.value.is_some())
        && sum.counts.iter().all(|count| count.enabled_ns == 0);
    let lead = match figure("cpus-used") {
        _ if idle => format!("{target} did not run at all in {elapsed}"),
        Some(cpus) => format!("{target} kept {cpus} CPUs busy for {elapsed}"),
        None => format!("Counted {target} for {elapsed}"),
    };
    let pace = figure("instructions-per-cycle").map(|pace| format!(", at {pace} instructions per cycle"));
    let runs = (!counters.runs.is_empty())
        .then(|| format!(", as the mean of {}", counted(counters.runs.len() as u64, "run")));
    format!("{lead}{}{}.", pace.unwrap_or_default(), runs.unwrap_or_default())
}

pub(super) fn evidence(page: &mut Page, profile: &Profile, options: &Options) {
    let Some(counters) = &profile.counters else { return };
    page.gap();
    page.table(&totals(counters));
    if !counters.metrics.is_empty() {
        page.gap();
        page.table(&metrics(counters));
    }
    let mut parts: Vec<&Readings> = counters.total.parts().iter().collect();
    let (all, threads) = (parts.len(), parts.iter().any(|row| row.place.cpu().is_none()));
    if threads {
        parts =
            crate::rank::largest(parts, options.rows, |row| row.counts.iter().find_map(|count| count.value));
    }
    let mut grid = Grid::new(counters, page.style());
    if !parts.is_empty() {
        page.heading(if threads { "Threads" } else { "CPUs" });
        if page.is_terminal() {
            page.raw(&grid.rows(None, &counters.total, &parts));
        } else {
            page.table(&grid.table(&parts));
        }
    }
    if parts.len() < all {
        page.line(Tone::Faint, &format!("  and {}", counted((all - parts.len()) as u64, "more thread")));
    }
    if !counters.intervals.is_empty() && page.is_terminal() {
        page.heading("Intervals");
        let mut grid = Grid::new(counters, page.style());
        counters.intervals.iter().for_each(|interval| page.raw(&grid.interval(interval)));
    }
}

/// The standard deviation over the runs as a share of the mean, or nothing.
fn spread(counters: &Counters, pick: impl Fn(&Period) -> Option<f64>) -> String {
    let relative = |(mean, deviation)| if deviation == 0.0 { 0.0 } else { deviation / mean };
    counters.spread(pick).map(|both| format!("±{}", percent(relative(both)))).unwrap_or_default()
}

fn totals(counters: &Counters) -> Table {
    let total = &counters.total;
    let mut table = Table::new([
        Column::number("count"),
        Column::whole("event"),
        Column::number("per second").optional(),
        Column::number("spread"),
        Column::number("counted"),
        Column::text(""),
    ]);
    let shared = total.sum().counts.iter().any(|count| count.coverage().is_some_and(|share| share < 0.999));
    for (index, (event, &sum)) in counters.events.iter().zip(&total.sum().counts).enumerate() {
        let rate = sum.value.filter(|_| event.unit != "ns" && total.duration_ns > 0).map(|value| {
            let value = Some((value as f64 * 1e9 / total.duration_ns as f64).round() as u64);
            count(event, Count { value, ..sum })
        });
        let tone = if sum.value.is_some() { Tone::Plain } else { Tone::Faint };
        table.row([
            Cell::new(tone, count(event, sum)),
            Cell::new(tone, &event.name),
            rate.unwrap_or_default().into(),
            spread(counters, |run| run.sum().counts[index].value.map(|value| value as f64)).into(),
            sum.coverage().filter(|_| shared).map(percent).unwrap_or_default().into(),
            Cell::new(Tone::Warning, if event.user_only { "user mode only" } else { "" }),
        ]);
    }
    let elapsed = [
        (duration(total.duration_ns), "elapsed", spread(counters, |run| Some(run.duration_ns as f64))),
        (grouped(total.ticks), "elapsed cycles", spread(counters, |run| Some(run.ticks as f64))),
    ];
    for (figure, name, spread) in elapsed {
        table.row([figure.as_str(), name, "", &spread]);
    }
    table
}

fn metrics(counters: &Counters) -> Table {
    let columns = [
        Column::number("value"),
        Column::whole("metric"),
        Column::number("spread"),
        Column::text("meaning").optional(),
    ];
    let mut table = Table::new(columns);
    for (index, (known, &value)) in counters.metrics.iter().zip(&counters.total.sum().metrics).enumerate() {
        let spread = spread(counters, |run| run.sum().metrics[index]);
        table.row([
            metric(known, value).into(),
            (&known.name).into(),
            spread.into(),
            Cell::new(Tone::Faint, &known.help),
        ]);
    }
    table
}

fn label(place: &Place) -> String {
    match place {
        Place::Total => "all".to_owned(),
        Place::Cpu(cpu) => format!("CPU {cpu}"),
        Place::Thread { tid, name, .. } => format!("{tid} {}", crate::term::neutralise(name)),
    }
}
