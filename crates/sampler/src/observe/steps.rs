//! The steps of a session, and the running totals at the end of each.

use crate::series::forget_readings;
use std::collections::VecDeque;
use std::time::Duration;
use whycpu_linux::machine::monotonic_ns;
use whycpu_linux::usage::{self, MachineTimes};

/// The running totals of the machine and of whycpu at one time.
#[derive(Clone, Copy)]
pub struct Checkpoint {
    pub time_ns: u64,
    pub machine: Option<MachineTimes>,
    /// whycpu's own CPU time.
    pub own_ns: u64,
    pub lost_records: u64,
    /// How long the sampler has kept threads stopped.
    pub paused_ns: u64,
}

/// A checkpoint for each step that has not been forgotten.
pub struct Steps {
    /// How long a step is meant to be.
    pub length_ns: u64,
    checkpoints: VecDeque<Checkpoint>,
}

impl Steps {
    pub fn new(length: Duration) -> Self {
        Self { length_ns: (length.as_nanos() as u64).max(1_000_000), checkpoints: VecDeque::new() }
    }

    /// Adds a checkpoint for this moment, with the sampler's totals.
    pub fn add_checkpoint(&mut self, lost_records: u64, paused_ns: u64) {
        self.checkpoints.push_back(Checkpoint {
            time_ns: monotonic_ns(),
            machine: MachineTimes::read(),
            own_ns: usage::cpu_ns(std::process::id()).unwrap_or(0),
            lost_records,
            paused_ns,
        });
    }

    /// The time of the last checkpoint.
    pub fn last_ns(&self) -> Option<u64> {
        self.checkpoints.back().map(|last| last.time_ns)
    }

    /// The checkpoint nearest to `since_ns`, and the last one.
    pub fn span(&self, since_ns: u64) -> Option<[&Checkpoint; 2]> {
        let first = self.checkpoints.partition_point(|it| it.time_ns + self.length_ns / 2 < since_ns);
        Some([self.checkpoints.get(first)?, self.checkpoints.back()?])
    }

    pub fn forget(&mut self, before_ns: u64) {
        forget_readings(&mut self.checkpoints, before_ns, |checkpoint| checkpoint.time_ns);
    }
}
