//! Each gauge's value in each step.

use super::Extract;
use crate::tasks::Member;
use std::collections::VecDeque;
use whycpu_profile::Gauge;

impl Extract<'_> {
    pub(super) fn gauges(&self) -> Vec<Gauge> {
        let mut gauges = Vec::new();
        for member in self.members.iter().map(|key| &self.session.tasks.members[key]) {
            for (name, changes) in &member.gauges.values {
                let values = (0..self.steps()).map(|step| self.value(member, changes, step)).collect();
                gauges.push(Gauge { pid: member.pid, name: name.clone(), values });
            }
        }
        gauges
    }

    fn value(&self, member: &Member, changes: &VecDeque<(u64, f64)>, step: usize) -> Option<f64> {
        if member.ended_ns.is_some_and(|ended| self.step_of(ended) < step) {
            return None;
        }
        // A reading is taken just after the step that it closes.
        let step_ns = self.session.step_ns();
        let closing_ns = self.time.start + (step as u64 + 1) * step_ns + step_ns / 2;
        let known = changes.partition_point(|&(time_ns, _)| time_ns < closing_ns || step + 1 == self.steps());
        Some(changes[known.checked_sub(1)?].1)
    }
}
