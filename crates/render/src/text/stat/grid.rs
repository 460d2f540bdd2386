//! A row for each interval, CPU or thread, and a column for each event and metric.
//!
//! Rows are printed as they are measured, so no column's width may depend on the values.

use super::{count, label, metric};
use crate::term::{Column, Style, Table, Tone, UNKNOWN, neutralise};
use std::fmt::Write;
use std::ops::Range;
use unicode_width::UnicodeWidthStr;
use whycpu_profile::{Counters, Period, Place, Readings};

const TIME_WIDTH: usize = 10;
const CPU_WIDTH: usize = 9;
const THREAD_WIDTH: usize = 25;
/// Room for a hundred billion with its commas, and for a time or a count of the kernel's.
const HARDWARE_WIDTH: usize = 15;
const OTHER_WIDTH: usize = 9;
/// Titles come again after this many rows in a window.
const ROWS_A_SCREEN: usize = 24;

/// Prints rows under titles. Columns that do not fit the window go into a further band below.
#[derive(Debug)]
pub struct Grid<'a> {
    counters: &'a Counters,
    style: Style,
    /// Each column's title, its width, and its index among the events followed by the metrics.
    columns: Vec<(String, usize, usize)>,
    rows_since_titles: Option<usize>,
}

impl<'a> Grid<'a> {
    /// A grid for the events of `counters` that can be counted, and its metrics.
    pub fn new(counters: &'a Counters, style: Style) -> Self {
        let events = counters.events.iter().map(|event| {
            let title = format!("{}{}", event.name, if event.user_only { " (user)" } else { "" });
            event
                .problem
                .is_none()
                .then_some((title, if event.hardware { HARDWARE_WIDTH } else { OTHER_WIDTH }))
        });
        let metrics = counters.metrics.iter().map(|metric| Some((metric.name.clone(), OTHER_WIDTH)));
        let column = |(index, column): (usize, Option<(String, usize)>)| {
            column.map(|(title, least)| (neutralise(&title).into_owned(), title.width().max(least), index))
        };
        let columns = events.chain(metrics).enumerate().filter_map(column).collect();
        Self { counters, style, columns, rows_since_titles: None }
    }

    /// The lines for one interval: each CPU, or each thread that ran, or else its total.
    pub fn interval(&mut self, interval: &Period) -> String {
        let ran = |row: &&Readings| {
            row.place.cpu().is_some() || row.counts.iter().any(|count| count.enabled_ns > 0)
        };
        let mut rows: Vec<&Readings> = interval.parts().iter().filter(ran).collect();
        if rows.is_empty() {
            rows.push(interval.sum());
        }
        self.rows(Some(interval.end_ns), interval, &rows)
    }

    /// The lines for some `rows` of `period`.
    pub(super) fn rows(&mut self, end_ns: Option<u64>, period: &Period, rows: &[&Readings]) -> String {
        let (place_title, place_width) = match period.parts().first().map(|row| &row.place) {
            None | Some(Place::Total) => ("", 0),
            Some(Place::Cpu(_)) => ("", CPU_WIDTH),
            Some(Place::Thread { .. }) => ("  thread", THREAD_WIDTH),
        };
        let time = end_ns
            .map(|ns| format!("{:>6}.{:03}", ns / 1_000_000_000, ns / 1_000_000 % 1000))
            .unwrap_or_default();
        let time_title = if end_ns.is_some() { format!("{:>TIME_WIDTH$}", "seconds") } else { String::new() };
        let bands = self.bands(time.len() + place_width);
        let scrolled = |rows| self.style.width.is_some() && rows >= ROWS_A_SCREEN;
        let titled = bands.len() > 1 || self.rows_since_titles.is_none_or(scrolled);
        self.rows_since_titles = Some(rows.len() + self.rows_since_titles.filter(|_| !titled).unwrap_or(0));

        let mut text = String::new();
        for band in bands {
            let columns = &self.columns[band];
            if titled {
                let titles: String =
                    columns.iter().map(|(title, width, _)| format!("  {title:>width$}")).collect();
                let line = format!("{time_title}{place_title:place_width$}{titles}");
                let _ = writeln!(text, "{}", self.style.paint(Tone::Faint, &line));
            }
            for row in rows {
                let place = if place_width == 0 { String::new() } else { format!("  {}", label(&row.place)) };
                let _ = write!(text, "{time}{place}{:1$}", "", place_width.saturating_sub(place.width()));
                for &(_, width, index) in columns {
                    let _ = write!(text, "  {:>width$}", self.cell(row, index));
                }
                text.push('\n');
            }
        }
        text
    }

    /// The same cells, for a page that has no edge.
    pub(super) fn table(&self, rows: &[&Readings]) -> Table {
        let titles = self.columns.iter().map(|(title, ..)| Column::number(title));
        let mut table = Table::new([Column::text("")].into_iter().chain(titles));
        for row in rows {
            let cells = self.columns.iter().map(|(.., index)| self.cell(row, *index));
            table.row([label(&row.place)].into_iter().chain(cells));
        }
        table
    }

    /// A count that was scaled up starts with `~`.
    fn cell(&self, row: &Readings, index: usize) -> String {
        let Some(event) = self.counters.events.get(index) else {
            let index = index - self.counters.events.len();
            return metric(&self.counters.metrics[index], row.metrics[index]);
        };
        match row.counts[index] {
            unknown if unknown.value.is_none() => UNKNOWN.to_owned(),
            estimate if estimate.is_estimate() => format!("~{}", count(event, estimate)),
            exact => count(event, exact),
        }
    }

    fn bands(&self, lead: usize) -> Vec<Range<usize>> {
        let (mut bands, mut used): (Vec<Range<usize>>, usize) = (Vec::new(), 0);
        for (index, (_, width, _)) in self.columns.iter().enumerate() {
            match bands.last_mut() {
                Some(band) if used + 2 + width <= self.style.width.unwrap_or(usize::MAX) => band.end += 1,
                _ => {
                    bands.push(index..index + 1);
                    used = lead;
                }
            }
            used += 2 + width;
        }
        bands
    }
}
