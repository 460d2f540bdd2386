//! The intervals of a measurement: when each ends, and when they are reported.

use crate::{Plan, Snapshot};
use std::ops::ControlFlow;
use std::time::{Duration, Instant};
use whycpu_profile::Period;

/// Short intervals are reported in batches about this long. That is quicker than anyone reads, and spares a
/// write and a trip through cold code for each.
const BATCH: Duration = Duration::from_millis(100);

pub(crate) struct Intervals<'a, Report> {
    plan: &'a Plan,
    length: Duration,
    due: Instant,
    /// The last snapshot that was reported, and those since.
    snapshots: Vec<Snapshot>,
    report: Report,
}

impl<'a, Report: FnMut(Vec<Period>) -> ControlFlow<()>> Intervals<'a, Report> {
    pub fn new(plan: &'a Plan, started: Instant, length: Duration, report: Report) -> Self {
        Self { plan, length, due: started + length, snapshots: vec![Snapshot::default()], report }
    }

    /// When the present one ends.
    pub fn due(&self) -> Instant {
        self.due
    }

    /// Ends the present one. Breaks if the report does.
    pub fn close(&mut self, snapshot: &Snapshot, now: Instant) -> ControlFlow<()> {
        // After a delay, the missed ones are skipped and the rhythm is kept.
        let late_ns = (now - self.due).as_nanos() % self.length.as_nanos();
        self.due = now + self.length - Duration::from_nanos(late_ns as u64);
        self.snapshots.push(snapshot.clone());
        let waiting = self.length * (self.snapshots.len() - 1) as u32;
        if waiting >= BATCH { self.report_all() } else { ControlFlow::Continue(()) }
    }

    /// Ends the last one.
    pub fn finish(mut self, snapshot: &Snapshot) {
        self.snapshots.push(snapshot.clone());
        let _ = self.report_all();
    }

    fn report_all(&mut self) -> ControlFlow<()> {
        let periods = self.snapshots.windows(2).map(|pair| pair[1].since(&pair[0], self.plan)).collect();
        self.snapshots.drain(..self.snapshots.len() - 1);
        (self.report)(periods)
    }
}
