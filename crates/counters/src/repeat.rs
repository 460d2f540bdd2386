//! Repeated runs, and their mean.

use crate::{Error, Recorder, Recording, Subject};
use std::ops::ControlFlow;
use whycpu_linux::launch::{Child, Status};
use whycpu_profile::{Count, Ending, Period, Readings};

impl Recorder {
    /// Measures `subject` this many times, or until a run is interrupted or ends unlike the first.
    ///
    /// # Errors
    /// As for [`Recorder::record`].
    pub fn repeat(
        &self,
        subject: &Subject,
        times: u32,
        mut report: impl FnMut(Vec<Period>) -> ControlFlow<()>,
    ) -> Result<Recording, Error> {
        let mut last = self.record(subject, &mut report)?;
        if times == 1 {
            return Ok(last);
        }
        let first = last.ending;
        let in_order = |ending| ending == first && matches!(ending, Ending::Exited(_) | Ending::Elapsed);
        let mut runs = Vec::new();
        while runs.len() + 1 < times as usize && in_order(last.ending) {
            // A command that outlived its measurement must not run beside the next, nor follow a Ctrl-C.
            if let Some(Status::Signalled(_)) = last.child.as_mut().map(Child::wait).transpose()? {
                break;
            }
            runs.push(std::mem::replace(&mut last, self.record(subject, &mut report)?).total);
        }
        let begun = runs.len() + 1;
        if in_order(last.ending) || runs.is_empty() {
            runs.push(last.total.clone());
        }
        if runs.len() < times as usize {
            let fate = if runs.len() < begun {
                "did not end like the others, and is left out"
            } else {
                "was cut short"
            };
            last.caveats.push(format!("Run {begun} of {times} {fate}."));
        }
        Ok(Recording { total: mean(&runs), runs, ..last })
    }
}

/// The mean of `runs`, at each place of the first. A run in which something is unknown is left out for that.
fn mean(runs: &[Period]) -> Period {
    let row = |first: &Readings| {
        let rows: Vec<&Readings> =
            runs.iter().filter_map(|run| run.rows.iter().find(|row| row.place == first.place)).collect();
        let count = |event: usize| {
            let of = |field: fn(Count) -> Option<u64>| {
                rounded(rows.iter().filter_map(|row| field(row.counts[event])))
            };
            Count {
                value: of(|count| count.value),
                enabled_ns: of(|count| Some(count.enabled_ns)).unwrap_or(0),
                running_ns: of(|count| Some(count.running_ns)).unwrap_or(0),
            }
        };
        let metric = |metric: usize| {
            let known: Vec<f64> = rows.iter().filter_map(|row| row.metrics[metric]).collect();
            (!known.is_empty()).then(|| known.iter().sum::<f64>() / known.len() as f64)
        };
        Readings {
            place: first.place.clone(),
            counts: (0..first.counts.len()).map(count).collect(),
            metrics: (0..first.metrics.len()).map(metric).collect(),
        }
    };
    let duration_ns = rounded(runs.iter().map(|run| run.duration_ns)).unwrap_or(0);
    Period {
        end_ns: duration_ns,
        duration_ns,
        ticks: rounded(runs.iter().map(|run| run.ticks)).unwrap_or(0),
        rows: runs.iter().take(1).flat_map(|run| &run.rows).map(row).collect(),
    }
}

fn rounded(values: impl Iterator<Item = u64>) -> Option<u64> {
    let (sum, count) =
        values.fold((0u128, 0u128), |(sum, count), value| (sum + u128::from(value), count + 1));
    (sum + count / 2).checked_div(count).map(|mean| mean as u64)
}
