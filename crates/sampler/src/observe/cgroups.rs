//! The cgroups that the target's threads run in, and what their quotas do over time.

use crate::series::forget_readings;
use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::rc::Rc;
use whycpu_linux::cgroup::{Cgroup, Mounts, Quota, Throttling};
use whycpu_linux::machine::monotonic_ns;
use whycpu_linux::process::Process;

/// A cgroup's counters at one time.
#[derive(Clone, Copy, Default)]
pub struct Reading {
    pub time_ns: u64,
    pub own: Throttling,
    /// Time throttled by any quota, even a hidden one.
    pub by_any_ns: u64,
}

/// A cgroup in the lineage of some thread. Its settings are kept after it has been removed.
pub struct WatchedCgroup {
    pub cgroup: Rc<Cgroup>,
    pub quota: Option<Quota>,
    pub weight: Option<u64>,
    pub has_controller: bool,
    pub is_machine_root: bool,
    readings: VecDeque<Reading>,
}

impl WatchedCgroup {
    fn read_settings(&mut self) {
        if self.cgroup.folder.is_dir() {
            (self.quota, self.weight) = (self.cgroup.quota(), self.cgroup.weight());
            self.has_controller = self.cgroup.has_cpu_controller();
        }
    }

    fn poll(&mut self) {
        if !self.is_machine_root
            && let Some(own) = self.cgroup.throttling()
        {
            let by_any_ns = self.cgroup.throttled_by_any_ns().unwrap_or(0);
            self.readings.push_back(Reading { time_ns: monotonic_ns(), own, by_any_ns });
        }
    }

    /// What was added from each reading to the next, from `since_ns` on.
    pub fn changes(&self, since_ns: u64) -> impl Iterator<Item = Reading> {
        let pairs = self.readings.iter().zip(self.readings.iter().skip(1));
        let recent =
            pairs.filter(move |(earlier, later)| earlier.time_ns.midpoint(later.time_ns) >= since_ns);
        recent.map(|(earlier, later)| Reading {
            time_ns: earlier.time_ns.midpoint(later.time_ns),
            own: later.own.since(earlier.own),
            by_any_ns: later.by_any_ns.saturating_sub(earlier.by_any_ns),
        })
    }
}

/// The cgroups of the target's threads, and their ancestors.
pub struct Cgroups {
    pub mounts: Mounts,
    by_folder: BTreeMap<PathBuf, WatchedCgroup>,
}

impl Cgroups {
    pub fn new() -> Self {
        Self { mounts: Mounts::read(), by_folder: BTreeMap::new() }
    }

    /// The cgroup that applies the cpu controller to a thread. It and its ancestors are watched from now on.
    pub fn of_thread(&mut self, process: &Process, tid: u32) -> Option<Rc<Cgroup>> {
        let leaf = self.mounts.of_thread(process, tid, "cpu")?;
        for cgroup in leaf.lineage() {
            self.by_folder.entry(cgroup.folder.clone()).or_insert_with(|| {
                let (is_machine_root, cgroup) = (cgroup.is_machine_root(), Rc::new(cgroup));
                let mut watched = WatchedCgroup {
                    cgroup,
                    quota: None,
                    weight: None,
                    has_controller: false,
                    is_machine_root,
                    readings: VecDeque::new(),
                };
                watched.read_settings();
                watched.poll();
                watched
            });
        }
        Some(Rc::clone(&self.by_folder.get(&leaf.folder)?.cgroup))
    }

    /// `leaf` and its visible ancestors, nearest first.
    pub fn lineage(&self, leaf: &Cgroup) -> impl Iterator<Item = &WatchedCgroup> {
        leaf.lineage().filter_map(|cgroup| self.by_folder.get(&cgroup.folder))
    }

    pub fn poll(&mut self) {
        self.by_folder.values_mut().for_each(WatchedCgroup::poll);
    }

    pub fn read_settings(&mut self) {
        self.by_folder.values_mut().for_each(WatchedCgroup::read_settings);
    }

    pub fn forget(&mut self, before_ns: u64) {
        for watched in self.by_folder.values_mut() {
            forget_readings(&mut watched.readings, before_ns, |reading| reading.time_ns);
        }
        let held = self.by_folder.iter().filter(|(_, watched)| Rc::strong_count(&watched.cgroup) > 1);
        let leaves: Vec<PathBuf> = held.map(|(folder, _)| folder.clone()).collect();
        self.by_folder.retain(|folder, _| leaves.iter().any(|leaf| leaf.starts_with(folder)));
    }
}
