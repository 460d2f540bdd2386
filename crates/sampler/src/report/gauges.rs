//! Each gauge's value in each step.

use super::extract::Extract;
use crate::tasks::TargetProcess;
use std::collections::VecDeque;
use whycpu_profile::Gauge;

impl Extract<'_> {
    pub(super) fn gauges(&self) -> Vec<Gauge> {
        let mut gauges = Vec::new();
        for process in self.processes.iter().map(|key| &self.tracker.tasks.processes[key]) {
            for (name, changes) in &process.gauges.values {
                let values = (0..self.step_count()).map(|step| self.value(process, changes, step)).collect();
                gauges.push(Gauge { pid: process.pid, name: name.clone(), values });
            }
        }
        gauges
    }

    fn value(&self, process: &TargetProcess, changes: &VecDeque<(u64, f64)>, step: usize) -> Option<f64> {
        if process.ended_ns.is_some_and(|ended| self.step_of(ended) < step) {
            return None;
        }
        // A reading is taken just after the step that it closes.
        let step_ns = self.steps.length_ns;
        let closing_ns = self.time.start + (step as u64 + 1) * step_ns + step_ns / 2;
        let known =
            changes.partition_point(|&(time_ns, _)| time_ns < closing_ns || step + 1 == self.step_count());
        Some(changes[known.checked_sub(1)?].1)
    }
}
