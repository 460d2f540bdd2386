//! A plan being counted.

mod coverage;
mod cpus;
mod event_set;
mod snapshot;
mod threads;

pub use coverage::Coverage;
pub use snapshot::Snapshot;

use crate::tally::Tally;
use crate::{Error, Plan, Reach};
use event_set::{EventSet, Following};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::sync::Arc;
use std::time::Instant;
use whycpu_linux::machine;
use whycpu_linux::perf::OpenError;
use whycpu_profile::Place;

/// The places that get a row beside the total.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Split {
    /// None.
    #[default]
    Total,
    /// Each CPU.
    Cpus,
    /// Each thread.
    Threads,
}

/// EventSets, with the row that each one's counts go to beside the total.
type EventSets = Vec<(Option<usize>, EventSet)>;

/// Open events and their running totals. Dropping it stops them.
#[derive(Debug)]
pub struct Session {
    plan: Arc<Plan>,
    coverage: Coverage,
    split: Split,
    started: (Instant, u64),
    now: Snapshot,
    /// The CPUs that threads are followed on, one by one; or just `None`.
    thread_cpus: Vec<Option<u32>>,
    /// The sets of threads with their descendants.
    families: EventSets,
    /// The set of each CPU that is online.
    cpus: BTreeMap<u32, (Option<usize>, EventSet)>,
    /// Inherited events cannot tell threads apart, so for their rows each thread has sets of its own.
    threads: BTreeMap<(u32, u32), (usize, EventSets)>,
    cgroup: Option<File>,
    /// How many CPUs the machine has, online or not.
    present_cpus: usize,
    interrupted_cpus: BTreeSet<u32>,
    missed_threads: BTreeSet<u32>,
}

impl Session {
    /// Opens the events of `plan`, and starts them.
    ///
    /// # Errors
    /// The target may not be observed, or descriptors ran out.
    pub fn start(plan: Arc<Plan>, coverage: Coverage, split: Split) -> Result<Self, Error> {
        let by_cpu = split == Split::Cpus || plan.is_hybrid();
        let mut session = Self {
            thread_cpus: if by_cpu {
                machine::online_cpus()?.into_iter().map(Some).collect()
            } else {
                vec![None]
            },
            cgroup: coverage.folder().map(File::open).transpose()?,
            present_cpus: if coverage.reach() == Reach::Cpus { cpus::present_cpus() } else { 0 },
            now: Snapshot {
                rows: vec![(Place::Total, vec![Tally::default(); plan.slots.len()])],
                ..Snapshot::default()
            },
            started: (Instant::now(), 0),
            families: Vec::new(),
            cpus: BTreeMap::new(),
            threads: BTreeMap::new(),
            interrupted_cpus: BTreeSet::new(),
            missed_threads: BTreeSet::new(),
            plan,
            coverage,
            split,
        };
        match session.coverage {
            Coverage::Machine | Coverage::Cgroup(_) => drop(session.open_cpus()?),
            Coverage::Processes(_) => session.attach()?,
            Coverage::Command(pid) => {
                let following = Following { children: true, from_exec: true };
                session.families =
                    session.open_thread(pid, following).map_err(|cause| refused("the command", cause))?;
            }
        }
        session.open_threads(matches!(session.coverage, Coverage::Command(_)));
        session.started = (Instant::now(), machine::ticks());
        let threads = session.threads.values().flat_map(|(_, sets)| sets);
        session
            .families
            .iter()
            .chain(session.cpus.values())
            .chain(threads)
            .try_for_each(|(_, set)| set.start())?;
        Ok(session)
    }

    /// Reads every event, and takes up CPUs that have come online and a cgroup that was made anew.
    pub fn read(&mut self) -> &Snapshot {
        self.now.elapsed_ns = self.started.0.elapsed().as_nanos() as u64;
        self.now.ticks = machine::ticks().wrapping_sub(self.started.1);
        let mut step = vec![Tally::default(); self.plan.slots.len()];
        let rows = &mut self.now.rows;
        let mut collect = |(row, set): &mut (Option<usize>, EventSet)| {
            step.fill(Tally::default());
            let intact = set.collect(&mut step);
            for row in row.iter().copied().chain([0]) {
                rows[row].1.iter_mut().zip(&step).for_each(|(tally, step)| *tally = tally.plus(*step));
            }
            intact
        };
        self.families.iter_mut().for_each(|set| _ = collect(set));
        self.interrupted_cpus.extend(self.cpus.extract_if(.., |_, set| !collect(set)).map(|(cpu, _)| cpu));
        for (row, sets) in self.threads.values_mut() {
            sets.iter_mut().for_each(|(_, set)| _ = set.collect(&mut rows[*row].1));
        }
        self.follow_cpus();
        &self.now
    }

    /// What was missed, one sentence each.
    pub(crate) fn caveats(&self) -> Vec<String> {
        let cpus: Vec<String> = self.interrupted_cpus.iter().map(u32::to_string).collect();
        let hotplug = format!(
            "CPU {} went offline or came online; its first moments back were not counted.",
            cpus.join(", ")
        );
        let missed = format!(
            "Up to {} threads are missing: they started while whycpu attached, or could not be opened.",
            self.missed_threads.len()
        );
        [(!cpus.is_empty()).then_some(hotplug), (!self.missed_threads.is_empty()).then_some(missed)]
            .into_iter()
            .flatten()
            .collect()
    }

    fn add_row(&mut self, place: Place) -> usize {
        self.now.rows.push((place, vec![Tally::default(); self.plan.slots.len()]));
        self.now.rows.len() - 1
    }

    fn row_of_cpu(&mut self, cpu: Option<u32>) -> Option<usize> {
        let place = Place::Cpu(cpu.filter(|_| self.split == Split::Cpus)?);
        Some(
            self.now
                .rows
                .iter()
                .position(|(known, _)| *known == place)
                .unwrap_or_else(|| self.add_row(place)),
        )
    }
}

fn refused(what: &str, cause: OpenError) -> Error {
    Error::Refused { what: what.to_owned(), cause }
}
