//! A plan being counted.

mod coverage;
mod site;
mod snapshot;

pub use coverage::Coverage;
pub use snapshot::Snapshot;

use crate::tally::Tally;
use crate::{Error, Plan, Reach};
use site::{Following, Site};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::Instant;
use whycpu_linux::machine;
use whycpu_linux::perf::{OpenError, Scope};
use whycpu_linux::process::Process;
use whycpu_profile::Place;

/// How often a live process is attached to afresh because it started a thread meanwhile.
const ATTACH_ATTEMPTS: usize = 4;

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

/// Sites, with the row that each one's counts go to beside the total.
type Sites = Vec<(Option<usize>, Site)>;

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
    /// The sites of threads with their descendants.
    families: Sites,
    /// The site of each CPU that is online.
    cpus: BTreeMap<u32, (Option<usize>, Site)>,
    /// Inherited events cannot tell threads apart, so for their rows each thread has sites of its own.
    threads: BTreeMap<(u32, u32), (usize, Sites)>,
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
            present_cpus: if coverage.reach() == Reach::Cpus { present_cpus() } else { 0 },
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
        let threads = session.threads.values().flat_map(|(_, sites)| sites);
        session
            .families
            .iter()
            .chain(session.cpus.values())
            .chain(threads)
            .try_for_each(|(_, site)| site.start())?;
        Ok(session)
    }

    /// Reads every event, and takes up CPUs that have come online and a cgroup that was made anew.
    pub fn read(&mut self) -> &Snapshot {
        self.now.elapsed_ns = self.started.0.elapsed().as_nanos() as u64;
        self.now.ticks = machine::ticks().wrapping_sub(self.started.1);
        let mut step = vec![Tally::default(); self.plan.slots.len()];
        let rows = &mut self.now.rows;
        let mut collect = |(row, site): &mut (Option<usize>, Site)| {
            step.fill(Tally::default());
            let intact = site.collect(&mut step);
            for row in row.iter().copied().chain([0]) {
                rows[row].1.iter_mut().zip(&step).for_each(|(tally, step)| *tally = tally.plus(*step));
            }
            intact
        };
        self.families.iter_mut().for_each(|site| _ = collect(site));
        self.interrupted_cpus.extend(self.cpus.extract_if(.., |_, site| !collect(site)).map(|(cpu, _)| cpu));
        for (row, sites) in self.threads.values_mut() {
            sites.iter_mut().for_each(|(_, site)| _ = site.collect(&mut rows[*row].1));
        }
        self.follow_cgroup();
        if self.cpus.len() < self.present_cpus {
            for cpu in self.open_cpus().unwrap_or_default() {
                self.interrupted_cpus.insert(cpu);
                let _ = self.cpus[&cpu].1.start();
            }
        }
        &self.now
    }

    /// Gives rows to threads that have started, and lets go of those that have ended.
    pub(crate) fn follow_threads(&mut self) {
        for thread in self.open_threads(false) {
            self.threads[&thread].1.iter().for_each(|(_, site)| _ = site.start());
        }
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

    /// Opens the CPUs that have no site, and names them.
    fn open_cpus(&mut self) -> Result<Vec<u32>, Error> {
        let mut opened = Vec::new();
        for cpu in machine::online_cpus()? {
            if self.cpus.contains_key(&cpu) {
                continue;
            }
            let scope = self
                .cgroup
                .as_ref()
                .map_or(Scope::Cpu(cpu), |file| Scope::Cgroup { folder: file.as_fd(), cpu });
            let site = match Site::open(&self.plan, scope, Following::default()) {
                Err(cause) if cause == OpenError::Gone || self.now.elapsed_ns > 0 => continue,
                site => site.map_err(|cause| refused(&format!("on CPU {cpu}"), cause))?,
            };
            let row = self.row_of_cpu(Some(cpu));
            self.cpus.insert(cpu, (row, site));
            opened.push(cpu);
        }
        Ok(opened)
    }

    /// A service that restarts gets a new cgroup under the old name.
    fn follow_cgroup(&mut self) {
        let inode = |file: &File| file.metadata().ok().map(|found| found.ino());
        let named = self.coverage.folder().and_then(|folder| File::open(folder).ok());
        if named.is_some() && named.as_ref().and_then(inode) != self.cgroup.as_ref().and_then(inode) {
            self.cgroup = named;
            self.cpus.clear();
        }
    }

    fn open_thread(&mut self, tid: u32, following: Following) -> Result<Sites, OpenError> {
        let cpus = self.thread_cpus.clone();
        let open =
            |cpu| Ok((self.row_of_cpu(cpu), Site::open(&self.plan, Scope::Thread { tid, cpu }, following)?));
        cpus.into_iter().map(open).collect()
    }

    /// Inheritance misses the threads that exist already, so each is opened. Of a thread that starts
    /// meanwhile there is no telling whether it inherited, so then it all begins again.
    fn attach(&mut self) -> Result<(), Error> {
        let mut threads = self.coverage.threads();
        for _ in 0..ATTACH_ATTEMPTS {
            self.families.clear();
            self.missed_threads.clear();
            let (mut refusal, mut reached) = (None, false);
            for &(pid, tid) in &threads {
                match self.open_thread(tid, Following { children: true, from_exec: false }) {
                    Ok(sites) => {
                        self.families.extend(sites);
                        reached |= self.coverage.names(pid);
                    }
                    Err(OpenError::Gone) => {}
                    Err(cause) if cause.is_permission() => {
                        self.missed_threads.insert(tid);
                        refusal.get_or_insert(refused(&format!("process {pid}"), OpenError::Denied));
                    }
                    Err(cause) => return Err(refused(&format!("process {pid}"), cause)),
                }
            }
            if let Some(refusal) = refusal.filter(|_| !reached) {
                return Err(refusal);
            }
            let before = std::mem::replace(&mut threads, self.coverage.threads());
            self.missed_threads.extend(threads.difference(&before).map(|(_, tid)| tid));
            if threads.is_subset(&before) {
                break;
            }
        }
        Ok(())
    }

    /// Brings the threads' own sites up to date, and names the new threads.
    fn open_threads(&mut self, from_exec: bool) -> Vec<(u32, u32)> {
        if self.split != Split::Threads {
            return Vec::new();
        }
        let alive = self.coverage.threads();
        for (_, (row, sites)) in self.threads.extract_if(.., |thread, _| !alive.contains(thread)) {
            sites.into_iter().for_each(|(_, mut site)| _ = site.collect(&mut self.now.rows[row].1));
        }
        let mut opened = Vec::new();
        for &(pid, tid) in &alive {
            let name = Process::open(pid).and_then(|process| process.thread_name(tid));
            let Ok(place) = name.map(|name| Place::Thread { pid, tid, name }) else { continue };
            if let Some((row, _)) = self.threads.get(&(pid, tid)) {
                self.now.rows[*row].0 = place;
                continue;
            }
            match self.open_thread(tid, Following { children: false, from_exec }) {
                Ok(sites) => {
                    let row = self.add_row(place);
                    self.threads.insert((pid, tid), (row, sites));
                    opened.push((pid, tid));
                }
                Err(OpenError::Gone) => {}
                Err(_) => _ = self.missed_threads.insert(tid),
            }
        }
        opened
    }
}

fn refused(what: &str, cause: OpenError) -> Error {
    Error::Refused { what: what.to_owned(), cause }
}

fn present_cpus() -> usize {
    let listed = std::fs::read_to_string("/sys/devices/system/cpu/present").ok();
    listed.and_then(|list| machine::parse_cpu_list(&list)).map_or(usize::MAX, |cpus| cpus.len())
}
