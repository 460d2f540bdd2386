//! Narrows a profile to a stretch of time.

use super::SelectError;
use crate::{Clock, Cost, Costs, Id, Kind, Profile, Sampling, StepUsage};
use std::ops::Range;
use std::time::Duration;

pub(super) fn span(nanoseconds: u64) -> Duration {
    Duration::from_nanos(nanoseconds)
}

fn overlap(wanted: Range<u64>, extent: Range<u64>) -> Result<Range<u64>, SelectError> {
    let shared = wanted.start.max(extent.start)..wanted.end.min(extent.end);
    if shared.is_empty() { Err(SelectError::Outside(extent)) } else { Ok(shared) }
}

impl Profile {
    pub(super) fn select_time(&mut self, wanted: Range<u64>) -> Result<(), SelectError> {
        if let Some(sampling) = &mut self.sampling {
            let last_sample = sampling.samples.last().map_or(0, |last| last.time_us.saturating_add(1));
            let end = self.run.duration_ns.unwrap_or(0).max(last_sample.saturating_mul(1000));
            let time = overlap(wanted, 0..end)?;
            self.costs.waiting().into_iter().for_each(|waiting| sampling.clip_waits(waiting, &time));
            sampling.select_time(&time);
            self.run.started_unix_ns = self.run.started_unix_ns.map(|start| start.saturating_add(time.start));
            self.run.duration_ns = Some(time.end - time.start);
            self.contexts.iter_mut().for_each(|context| context.costs = Costs::default());
            sampling.samples.iter().for_each(|sample| self.contexts[sample.context].costs += &sample.weight);
            self.retain_with_callers(self.contexts.iter().map(|context| !context.costs.is_zero()).collect());
            return Ok(());
        }
        if let Some(counters) = self.counters.as_mut().filter(|counters| !counters.intervals.is_empty()) {
            // An interval cannot be split, so it belongs to the stretch that holds its middle.
            counters
                .intervals
                .retain(|period| wanted.contains(&period.end_ns.saturating_sub(period.duration_ns / 2)));
            let (first, later) =
                counters.intervals.split_first().ok_or(SelectError::Outside(0..counters.total.end_ns))?;
            counters.total = first.clone();
            later.iter().for_each(|period| counters.total.extend(period));
            counters.runs.clear();
            self.run.duration_ns = Some(counters.total.duration_ns);
            return Ok(());
        }
        let timeline = self.timeline.as_mut().filter(|timeline| timeline.clock == Clock::Nanoseconds);
        let timeline = timeline.ok_or(SelectError::Timeless(self.run.kind))?;
        let (start, end) = timeline.extent().unwrap_or_default();
        let time = overlap(wanted, start..end)?;
        timeline.tracks = timeline.tracks.iter().filter_map(|track| track.during(&time)).collect();
        self.run.duration_ns = Some(time.end - time.start);
        if self.run.kind == Kind::Trace {
            self.derive_contexts_from_timeline();
        } else {
            self.derive_instruction_contexts();
        }
        Ok(())
    }
}

impl Sampling {
    /// Cuts each sample of the cost `waiting` down to the part of it that lies in `time`, if it has one.
    fn clip_waits(&mut self, waiting: Id<Cost>, time: &Range<u64>) {
        for sample in self.samples.iter_mut().filter(|sample| sample.weight[waiting] > 0) {
            let start = sample.time_us.saturating_mul(1000);
            if let Ok(part) = overlap(time.clone(), start..start.saturating_add(sample.weight[waiting])) {
                (sample.time_us, sample.weight) =
                    (part.start.div_ceil(1000), Costs::only(waiting, part.end - part.start));
            }
        }
    }

    /// Keeps `time`, whose start becomes time zero. A step that lies partly in it counts in proportion.
    fn select_time(&mut self, time: &Range<u64>) {
        let rebased = |at: u64| at.clamp(time.start, time.end) - time.start;
        self.samples.retain(|sample| time.contains(&sample.time_us.saturating_mul(1000)));
        self.samples.iter_mut().for_each(|sample| sample.time_us -= time.start / 1000);
        self.triggered_ns = self.triggered_ns.filter(|at| time.contains(at)).map(rebased);

        let step_ns = self.step_ns.max(1);
        let (first, steps) = (time.start / step_ns, time.end.div_ceil(step_ns) - time.start / step_ns);
        for activity in &mut self.threads {
            let was_known = !activity.usage.is_empty() || activity.cpu_ns() == Some(0);
            let seen = activity.first_seen_ns..activity.last_seen_ns;
            activity.usage.retain_mut(|usage| {
                let start = u64::from(usage.step).saturating_mul(step_ns);
                let (start, end) = (start.max(seen.start), start.saturating_add(step_ns).min(seen.end));
                let inside = rebased(end).saturating_sub(rebased(start));
                let part = |us: u32| (u128::from(us) * u128::from(inside) / u128::from(end - start)) as u32;
                if inside > 0 {
                    let step = (u64::from(usage.step) - first) as u32;
                    *usage =
                        StepUsage { step, user_us: part(usage.user_us), kernel_us: part(usage.kernel_us) };
                }
                inside > 0
            });
            let sum = |us: fn(&StepUsage) -> u32| {
                let total: u64 = activity.usage.iter().map(|usage| u64::from(us(usage))).sum();
                was_known.then(|| total.saturating_mul(1000))
            };
            (activity.user_ns, activity.kernel_ns) =
                (sum(|usage| usage.user_us), sum(|usage| usage.kernel_us));
            (activity.first_seen_ns, activity.last_seen_ns) = (rebased(seen.start), rebased(seen.end));
            activity.waiting_ns = None;
        }
        self.cpu_ns = self.threads.iter().try_fold(0u64, |sum, activity| sum.checked_add(activity.cpu_ns()?));
        keep_steps(&mut self.throttled, first, steps);
        self.gauges.iter_mut().for_each(|gauge| keep_steps(&mut gauge.values, first, steps));
    }
}

fn keep_steps<T>(series: &mut Vec<T>, first: u64, steps: u64) {
    series.drain(..series.len().min(first as usize));
    series.truncate(steps as usize);
}
