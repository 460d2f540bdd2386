//! What changed around the trigger of `watch`.
//!
//! A trigger fires at the end of a window, when the spike has long begun. So the time after it is compared with the
//! time before the rise that led to it.

use super::attribution::Attribution;
use super::evidence::{on_cpu, ranked};
use super::wording::{decimal, seconds, some_threads};
use std::ops::Range;
use whycpu_profile::{Finding, FindingKind, Profile, Sampling, ThreadActivity};

/// A smaller change, as a share of the use after the trigger, is noise.
const NOTABLE_SHARE: f64 = 0.25;

/// A part of the capture.
struct Period {
    steps: Range<usize>,
    /// The mean use of the CPU in it.
    cores: f64,
}

pub fn of(profile: &Profile) -> Option<Finding> {
    let sampling = profile.sampling.as_ref()?;
    let cores = profile.cores_by_step(&sampling.threads);
    let trigger = (sampling.triggered_ns? + sampling.step_ns / 2).checked_div(sampling.step_ns)? as usize;
    let trigger = Some(trigger.min(cores.len().checked_sub(1)?)).filter(|&step| step > 0)?;
    let period = |steps: Range<usize>| Period { cores: mean(&cores[steps.clone()]), steps };
    let (after, rise) = (period(trigger..cores.len()), rise(&cores, trigger));
    let calm = period(0..rise);
    let has_changed =
        |before: &Period, after: &Period| after.cores - before.cores >= NOTABLE_SHARE * after.cores;
    let spike = period(rise..trigger.max(rise + 1));
    let ago = seconds((trigger - rise) as u64 * sampling.step_ns);
    let [calm_cores, spike_cores, after_cores] = [&calm, &spike, &after].map(|period| decimal(period.cores));
    let text = if after.cores > 0.0 && has_changed(&calm, &after) {
        let cause = gains(profile, sampling, &calm, &after);
        format!(
            "Use rose from {calm_cores} cores before the spike to {after_cores} after the trigger{cause}. The rise began {ago} before the trigger."
        )
    } else if spike.cores > 0.0 && has_changed(&calm, &spike) {
        let cause = gains(profile, sampling, &calm, &spike);
        format!(
            "Use rose from {calm_cores} to {spike_cores} cores {ago} before the trigger, and was {after_cores} after it{cause}."
        )
    } else {
        let before = period(0..trigger);
        format!(
            "Use was {} cores before the trigger and {after_cores} after it{}. The capture holds no rise; a longer --before may.",
            decimal(before.cores),
            gains(profile, sampling, &before, &after),
        )
    };
    Some(Finding { kind: FindingKind::Changed, text })
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len().max(1) as f64
}

/// The step from 1 to `trigger` at which a rise from one level of use to another fits `cores` best.
fn rise(cores: &[f64], trigger: usize) -> usize {
    let (all, total, mut sum) = (trigger as f64 + 1.0, cores[..=trigger].iter().sum::<f64>(), 0.0);
    let fits = (1..=trigger).map(|step| {
        sum += cores[step - 1];
        let (before, after) = (step as f64, all - step as f64);
        (step, ((total - sum) / after - sum / before) * (before * after).sqrt())
    });
    fits.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(trigger, |(step, _)| step)
}

/// The function and the threads that use notably more in `later` than in `earlier`, as a clause.
fn gains(profile: &Profile, sampling: &Sampling, earlier: &Period, later: &Period) -> String {
    let least = NOTABLE_SHARE * later.cores;
    let weighted = |period: &Period, sign: f64| {
        let step = |time_us: u64| (time_us * 1000 / sampling.step_ns) as usize;
        let within = on_cpu(sampling).filter(|(sample, _)| period.steps.contains(&step(sample.time_us)));
        let stacks: Vec<_> = within.map(|(_, stack)| stack).collect();
        let weight = sign * period.cores / stacks.len() as f64;
        stacks.into_iter().map(move |stack| (stack, weight))
    };
    let function = Attribution::new(profile, &sampling.stacks)
        .responsible(weighted(later, 1.0).chain(weighted(earlier, -1.0)));
    let function = function.filter(|it| it.weight >= least);
    let function = function.map(|it| format!("{} gained {} cores", it.label, decimal(it.weight)));
    let gain = |activity: &ThreadActivity| {
        let cores = |period: &Period| {
            let steps = activity.usage.iter().filter(|usage| period.steps.contains(&(usage.step as usize)));
            let used_us: f64 = steps.map(|usage| f64::from(usage.user_us) + f64::from(usage.kernel_us)).sum();
            used_us * 1e3 / (period.steps.len() as u64 * sampling.step_ns) as f64
        };
        cores(later) - cores(earlier)
    };
    let mut threads = ranked(sampling.threads.iter().map(|activity| (activity.thread, gain(activity))));
    let most = threads.first().map_or(0.0, |&(_, gain)| gain);
    threads.retain(|&(_, gain)| gain >= most / 4.0);
    let is_notable = sampling.threads.len() > 1 && threads.iter().map(|(_, gain)| gain).sum::<f64>() >= least;
    let threads = threads.first().filter(|_| is_notable).map(|&(first, _)| {
        some_threads(&profile.thread_label(first), threads.len()).replacen("Thread", "thread", 1)
    });
    match (function, threads) {
        (Some(function), Some(threads)) => format!(": {function}, in {threads}"),
        (Some(function), None) => format!(": {function}"),
        (None, Some(threads)) => format!(": the gain is in {threads}"),
        (None, None) => String::new(),
    }
}
