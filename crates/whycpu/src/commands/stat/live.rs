//! The intervals of `stat`, printed as they are measured.

use crate::exit;
use crate::output::{Destination, Outputs};
use anyhow::Result;
use std::ops::ControlFlow;
use whycpu_profile::{Counters, Period, Profile};
use whycpu_render::text::{self, stat::Grid};
use whycpu_render::{Format, Options, csv};

/// The intervals that are kept for files hold at most this many figures, which take about 100 MB.
const MAX_KEPT_FIGURES: usize = 2_000_000;

/// Prints intervals as they come, on the streams that take text or CSV, and keeps them for the files.
pub struct Live<'a> {
    counters: &'a Counters,
    streams: Vec<(Format, Destination, Grid<'a>)>,
    intervals: Vec<Period>,
    keeps: bool,
    figures: usize,
    started: bool,
    failure: Option<anyhow::Error>,
}

impl<'a> Live<'a> {
    /// Takes those streams out of `outputs`, if there will be intervals.
    pub fn take(outputs: &mut Outputs, wanted: bool, counters: &'a Counters) -> Self {
        let streamed = |(format, destination): &mut (Format, Destination)| {
            wanted && destination.path().is_none() && matches!(format, Format::Text | Format::Csv)
        };
        let console = outputs.console.take_if(|_| wanted).map(|console| (Format::Text, console));
        let stream = |(format, destination): (Format, Destination)| {
            let grid = Grid::new(counters, destination.style());
            (format, destination, grid)
        };
        let streams = outputs.files.extract_if(.., streamed).chain(console).map(stream).collect();
        let keeps = outputs.history || !outputs.files.is_empty();
        Self { counters, streams, intervals: Vec::new(), keeps, figures: 0, started: false, failure: None }
    }

    /// Breaks when nobody reads any more.
    pub fn add(&mut self, intervals: Vec<Period>) -> ControlFlow<()> {
        let mut flow = ControlFlow::Continue(());
        for (format, destination, grid) in &mut self.streams {
            let mut bytes = Vec::new();
            if *format == Format::Text {
                bytes =
                    intervals.iter().map(|interval| grid.interval(interval)).collect::<String>().into_bytes();
            } else {
                bytes.extend(csv::TITLES.bytes().filter(|_| !self.started));
                let _ = intervals
                    .iter()
                    .try_for_each(|interval| csv::rows(self.counters, "interval", interval, &mut bytes));
            }
            if let Err(error) = destination.stream(&bytes).map_err(anyhow::Error::from) {
                self.failure = Some(error).filter(|error| !exit::is_closed_pipe(error));
                flow = ControlFlow::Break(());
            }
        }
        self.started = true;
        for interval in intervals.into_iter().filter(|_| self.keeps) {
            self.figures +=
                interval.rows.iter().map(|row| 2 + row.counts.len() + row.metrics.len()).sum::<usize>();
            self.intervals.extend((self.figures <= MAX_KEPT_FIGURES).then_some(interval));
        }
        flow
    }

    /// Writes the totals to the streams, which have had the intervals, and then adds those to `profile`.
    pub fn conclude(self, profile: &mut Profile, options: &Options) -> Result<()> {
        if self.figures > MAX_KEPT_FIGURES {
            let kept = self.intervals.len();
            profile.caveats.push(format!("Only the first {kept} intervals were kept; the totals are whole."));
        }
        let written = self.streams.iter().try_for_each(|(format, destination, _)| {
            destination.write(*format, |out| match (format, &profile.counters) {
                (Format::Csv, Some(counters)) => Ok(csv::rows(counters, "total", &counters.total, out)?),
                _ => {
                    let options = Options { style: destination.style(), ..options.clone() };
                    Ok(write!(out, "\n{}", text::report(profile, &options))?)
                }
            })
        });
        if let Some(counters) = &mut profile.counters {
            counters.intervals = self.intervals;
        }
        self.failure.map_or(written, Err)
    }
}
