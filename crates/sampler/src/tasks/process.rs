//! One process of the target.

use super::gauges::Gauges;
use super::lock::LockHistory;
use super::names::ProcessNames;
use crate::code::RustThreads;
use crate::keys::{ProcessKey, ThreadKey};
use crate::series::{Series, Times};
use crate::stacks::{AddressSpace, Executable};
use std::collections::{BTreeMap, BTreeSet};
use whycpu_linux::process::{Identity, Process};

/// A process of the target.
#[derive(Default)]
pub struct TargetProcess {
    pub pid: u32,
    /// When it started, since boot. `None` if it was gone before whycpu heard of it.
    pub started_ns: Option<u64>,
    pub ended_ns: Option<u64>,
    pub parent: Option<ProcessKey>,
    /// Its name in the kernel.
    pub name: String,
    pub names: ProcessNames,
    pub rust_threads: RustThreads,
    /// Its user's id. It is not read for a process whose birth perf announces.
    pub user: Option<u32>,
    /// The threads that have not ended, by id.
    pub live_threads: BTreeMap<u32, ThreadKey>,
    /// Those of them that are not known to be [dormant](super::TargetThread::is_dormant). A step passes over the others, of
    /// which there may be thousands.
    pub stirring_threads: BTreeSet<ThreadKey>,
    pub main_thread: Option<ThreadKey>,
    /// Whether it is still the fork of whycpu that is about to become the command.
    pub awaits_exec: bool,
    /// The start of its main stack. Where perf does not announce an `exec`, a change of this shows one.
    pub stack_start: u64,
    pub executable: Executable,
    pub space: AddressSpace,
    pub clock: ProcessClock,
    pub gauges: Gauges,
    pub global_lock: LockHistory,
}

/// The CPU time of a process, and how much of it has been traced to its threads.
#[derive(Default)]
pub struct ProcessClock {
    /// Its times at the last reading.
    pub reading: Times,
    /// The times of the children that it had waited for by then.
    pub children: Times,
    /// When that reading was taken.
    pub polled_ns: u64,
    /// What it used between each two readings.
    pub usage: Series,
    /// CPU time that has been charged to none of its threads yet.
    pub unattributed_ns: i64,
    /// The last time at which all its CPU time had been charged to threads.
    pub attributed_at_ns: u64,
    /// The id of the idle thread to read first when there is unattributed time.
    pub next_idle_tid: u32,
}

impl ProcessClock {
    /// That of a process that has used nothing before `time_ns`.
    pub fn starting_at(time_ns: u64) -> Self {
        Self { polled_ns: time_ns, ..Self::default() }
    }
}

impl TargetProcess {
    pub fn identity(&self) -> Option<Identity> {
        Some(Identity { pid: self.pid, started_ns: self.started_ns? })
    }

    /// Its folder in /proc. No handle is kept, so that any number of processes fit under a small limit on files.
    pub fn open(&self) -> Option<Process> {
        self.identity()?.open()
    }

    /// Whether it has so many threads that its clock and its `stat` file are dear: the kernel adds up all of them.
    pub fn is_crowded(&self) -> bool {
        self.live_threads.len() > 200
    }

    /// Forgets the program that it ran before an `exec`.
    pub fn replace_program(&mut self, space: AddressSpace) {
        (self.space, self.awaits_exec, self.executable.entry_point) = (space, false, None);
        (self.names, self.rust_threads) = Default::default();
        self.gauges.detach();
    }

    /// Drops what was observed before `time_ns`.
    pub fn forget(&mut self, time_ns: u64) {
        self.clock.usage.forget(time_ns);
        self.gauges.forget(time_ns);
        self.global_lock.forget(time_ns);
        self.space.forget(time_ns);
    }
}
