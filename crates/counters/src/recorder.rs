//! One measurement from start to end.

use crate::intervals::Intervals;
use crate::{Coverage, Error, Plan, Reach, Session, Snapshot, Split};
use std::ffi::OsString;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};
use whycpu_linux::launch::{Child, Held, Launch};
use whycpu_linux::signals::{Interrupts, Wake};
use whycpu_profile::{Ending, Period};

/// How often to look for a CPU that is back or a process that has ended.
const GLANCE: Duration = Duration::from_millis(100);
/// How often to look for new threads, or for a command's end where the kernel does not announce it.
const QUICK_GLANCE: Duration = Duration::from_millis(5);
/// Looking takes at most one part in this many of a CPU.
const GLANCE_SHARE: u32 = 20;

/// What to measure, and for how long.
#[derive(Clone, Debug)]
pub struct Subject {
    /// Whose events are counted. `None` for the command's.
    pub coverage: Option<Coverage>,
    /// A command to start, whose end ends the measurement. May be empty.
    pub command: Vec<OsString>,
}

/// How to measure.
#[derive(Clone, Debug)]
pub struct Recorder {
    /// The events.
    pub plan: Arc<Plan>,
    /// The places that get a row.
    pub split: Split,
    /// How often to report.
    pub interval: Option<Duration>,
    /// When to stop at the latest.
    pub limit: Option<Duration>,
}

/// What one measurement gave.
#[derive(Debug)]
pub struct Recording {
    /// The counts from start to end.
    pub total: Period,
    /// Each run, if there were several and `total` is their mean.
    pub runs: Vec<Period>,
    /// Why it ended.
    pub ending: Ending,
    /// What was missed, one sentence each.
    pub caveats: Vec<String>,
    /// The command, which may still be running.
    pub child: Option<Child>,
}

impl Recorder {
    /// Measures `subject`, and passes its intervals to `report`, which may end the measurement.
    ///
    /// # Errors
    /// The command cannot be started, or the events cannot be opened.
    pub fn record(
        &self,
        subject: &Subject,
        report: impl FnMut(Vec<Period>) -> ControlFlow<()>,
    ) -> Result<Recording, Error> {
        let launch = Launch { command: &subject.command, fixed_addresses: false };
        let held = (!subject.command.is_empty()).then(|| Held::spawn(&launch)).transpose()?;
        let of_command = held.as_ref().map(|held| Coverage::Command(held.pid()));
        let coverage = subject.coverage.clone().or(of_command).unwrap_or(Coverage::Machine);
        let interrupts = Interrupts::catch()?;
        let mut session = Session::start(self.plan.clone(), coverage.clone(), self.split)?;
        let started = Instant::now();
        let mut child = held.map(Held::release);

        let end = self.limit.map(|limit| started + limit);
        let mut intervals = self.interval.map(|length| Intervals::new(&self.plan, started, length, report));
        let pause = self.pause(&coverage, child.as_ref());
        let mut next_glance = pause.map(|pause| started + pause);
        let ending = loop {
            let next_report = intervals.as_ref().map(Intervals::due);
            let deadline = [end, next_report, next_glance].into_iter().flatten().min();
            let wake = interrupts.wait(child.as_ref().and_then(Child::exit_fd).as_slice(), deadline)?;
            let now = Instant::now();
            let due = |time: Option<Instant>| time.is_some_and(|time| time <= now);
            let may_have_exited = wake != Wake::Deadline || due(next_glance);
            match child.as_mut().filter(|_| may_have_exited).map(Child::try_wait).transpose()?.flatten() {
                _ if wake == Wake::Interrupted => break Ending::Interrupted,
                Some(status) => break status.into(),
                None if due(end) => break Ending::Elapsed,
                None if due(next_glance) && coverage.is_gone() => break Ending::Gone,
                None => {}
            }
            if let Some(intervals) = intervals.as_mut().filter(|_| due(next_report))
                && intervals.close(session.read(), now).is_break()
            {
                break Ending::Interrupted;
            }
            if due(next_glance) {
                session.follow_threads();
                if coverage.reach() == Reach::Cpus && self.interval.is_none_or(|interval| interval > GLANCE) {
                    session.read();
                }
                next_glance = pause.map(|pause| now + pause.max(now.elapsed() * GLANCE_SHARE));
            }
        };
        let snapshot = session.read();
        if let Some(intervals) = intervals {
            intervals.finish(snapshot);
        }
        let total = snapshot.since(&Snapshot::default(), &self.plan);
        let starved = self.plan.starved(total.sum());
        let missed = (self.split == Split::Threads).then(|| self.plan.missed_by_threads(&total)).flatten();
        let caveats = session.caveats().into_iter().chain(starved).chain(missed).collect();
        Ok(Recording { total, runs: Vec::new(), ending, caveats, child })
    }

    /// The time between two looks at the target, if any are needed.
    fn pause(&self, coverage: &Coverage, child: Option<&Child>) -> Option<Duration> {
        let unannounced = child.is_some_and(|child| child.exit_fd().is_none());
        match coverage {
            _ if unannounced || self.split == Split::Threads => Some(QUICK_GLANCE),
            Coverage::Command(_) => None,
            Coverage::Processes(_) => Some(GLANCE),
            _ => self.interval.is_none_or(|interval| interval > GLANCE).then_some(GLANCE),
        }
    }
}
