//! Adds up what sampling learned.

use super::{Moves, shifted};
use crate::Sampling;

/// What belongs to one machine, such as a quota or its throttling, has no sum and is left out.
pub(super) fn add(sum: &mut Option<Sampling>, mut part: Sampling, moves: &Moves) {
    let stacks = sum.as_ref().map_or(0, |sum| sum.stacks.len());
    for sample in &mut part.samples {
        sample.context = shifted(sample.context, moves.contexts);
        sample.stack = sample.stack.map(|stack| shifted(stack, stacks));
    }
    for stack in part.stacks.iter_mut() {
        stack.parent = stack.parent.map(|parent| shifted(parent, stacks));
        stack.step.function = moves.functions[stack.step.function.index()];
        stack.step.location = stack.step.location.map(|location| moves.locations[location.index()]);
    }
    part.threads.iter_mut().for_each(|activity| activity.thread = shifted(activity.thread, moves.threads));
    let Some(sum) = sum else {
        *sum = Some(part);
        return;
    };
    let step_ns = sum.step_ns.max(part.step_ns);
    for sampling in [&mut *sum, &mut part] {
        sampling.widen_steps(step_ns);
    }
    let both = |ours: Option<u64>, theirs: Option<u64>| ours?.checked_add(theirs?);
    sum.samples.append(&mut part.samples);
    part.stacks.into_iter().for_each(|stack| _ = sum.stacks.add(stack));
    sum.threads.append(&mut part.threads);
    sum.gauges.append(&mut part.gauges);
    sum.lost_samples = both(sum.lost_samples, part.lost_samples);
    sum.cpu_ns = both(sum.cpu_ns, part.cpu_ns);
    sum.complete_stacks = sum.complete_stacks.saturating_add(part.complete_stacks);
    sum.throttled.clear();
    (sum.machine_cpus, sum.quota_cpus, sum.triggered_ns, sum.overhead) = (None, None, None, None);
}

impl Sampling {
    fn widen_steps(&mut self, step_ns: u64) {
        let old = std::mem::replace(&mut self.step_ns, step_ns);
        if old == step_ns {
            return;
        }
        self.gauges.clear();
        for activity in &mut self.threads {
            for usage in &mut activity.usage {
                usage.step = (u128::from(usage.step) * u128::from(old) / u128::from(step_ns)) as u32;
            }
            activity.usage.dedup_by(|usage, kept| {
                if usage.step == kept.step {
                    kept.user_us = kept.user_us.saturating_add(usage.user_us);
                    kept.kernel_us = kept.kernel_us.saturating_add(usage.kernel_us);
                }
                usage.step == kept.step
            });
        }
    }
}
