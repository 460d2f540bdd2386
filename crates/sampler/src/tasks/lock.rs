//! Which thread holds the global lock of a language runtime, over time.

use crate::code::AttachedRuntime;
use std::collections::VecDeque;
use whycpu_runtimes::GlobalLock;

/// The state of one process's global lock at each step.
#[derive(Default)]
pub struct LockHistory {
    readings: VecDeque<(u64, GlobalLock)>,
    /// The process's CPU time at the last reading.
    cpu_ns: u64,
}

impl LockHistory {
    /// Reads the lock of a process that has used `cpu_ns` so far. This is done by the clock and not with each
    /// sample, since a thread may hold the lock without running.
    pub fn read(&mut self, runtime: &mut AttachedRuntime, time_ns: u64, cpu_ns: u64) {
        let has_run = std::mem::replace(&mut self.cpu_ns, cpu_ns) != cpu_ns;
        let unchanged = self.readings.back().map(|&(_, lock)| lock).filter(|_| !has_run);
        self.readings.extend(unchanged.or_else(|| runtime.global_lock()).map(|lock| (time_ns, lock)));
    }

    /// The share of the readings from `since_ns` on that found `tid` holding it.
    pub fn share(&self, tid: u32, since_ns: u64) -> Option<f32> {
        let readings = self.readings.range(self.first_from(since_ns)..);
        let all = readings.len();
        (all > 0).then(|| {
            readings.filter(|(_, lock)| *lock == GlobalLock::HeldBy(tid)).count() as f32 / all as f32
        })
    }

    pub fn forget(&mut self, before_ns: u64) {
        self.readings.drain(..self.first_from(before_ns));
    }

    fn first_from(&self, since_ns: u64) -> usize {
        self.readings.partition_point(|&(time_ns, _)| time_ns < since_ns)
    }
}
