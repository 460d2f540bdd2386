//! Keeps the table of processes and threads, and their CPU times, up to date from /proc.
//!
//! `admit` adds processes, `poll` reads their times, and `threads` reads those of their threads.

use super::cgroups::Cgroups;
use super::neighbours::Neighbours;
use crate::scope::{Census, Scope};
use crate::series::{Series, Times};
use crate::tasks::Tasks;
use whycpu_linux::machine::monotonic_ns;

/// Follows the processes of a scope.
pub struct Tracker {
    pub scope: Scope,
    pub tasks: Tasks,
    pub cgroups: Cgroups,
    pub reaped: ReapedChildren,
    pub neighbours: Neighbours,
    /// The start of the measurement, on the monotonic clock.
    pub zero_ns: u64,
    /// How many CPUs the machine has online.
    pub cpus: u32,
    /// Whether the measurement has started. Attaching comes before that.
    pub(super) has_started: bool,
    /// Whether perf announces the births, mappings and `exec`s of the threads that it covers.
    pub(super) has_perf_records: bool,
    pub(super) census: Census,
}

/// The CPU time of children that were born and ended between two readings. It shows only in their parents' `stat`.
#[derive(Default)]
pub struct ReapedChildren {
    pub usage: Series,
    /// Time that was counted while its process lived, and will show again when the parent waits for it.
    pub(super) already_counted: Times,
    /// What the parents' figures for their children have grown by in the step at hand.
    pub(super) growth: Times,
}

impl Tracker {
    pub fn new(scope: Scope, cpus: u32, has_perf_records: bool) -> Self {
        Self {
            scope,
            tasks: Tasks::default(),
            cgroups: Cgroups::new(),
            reaped: ReapedChildren::default(),
            neighbours: Neighbours::default(),
            zero_ns: monotonic_ns(),
            cpus,
            has_started: false,
            has_perf_records,
            census: Census::default(),
        }
    }

    /// Whether no process is left to measure. With `may_wait`, a scope that more may come to match never is.
    pub fn is_target_gone(&self, may_wait: bool) -> bool {
        match self.scope {
            Scope::Launched(pid) => !self.tasks.live.contains_key(&pid),
            Scope::Busy { .. } => false,
            _ => self.tasks.live.is_empty() && !(may_wait && self.scope.is_open_ended()),
        }
    }

    /// Drops what happened before `time_ns`.
    pub fn forget(&mut self, time_ns: u64) {
        self.tasks.forget(time_ns);
        self.reaped.usage.forget(time_ns);
        self.neighbours.forget(time_ns);
        self.cgroups.forget(time_ns);
    }
}
