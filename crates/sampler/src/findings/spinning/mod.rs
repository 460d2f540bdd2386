//! Threads that never block, and go round a loop that shows no work.

pub mod by_design;
mod polling;
mod tight_loop;

use super::evidence::{Evidence, SHORTEST_NS, ranked};
use super::system_calls::{CpuSample, cpu_samples};
use super::wording::some_threads;
use polling::{Polling, Polls};
use rustc_hash::FxHashMap;
use whycpu_profile::{Finding, FindingKind, Function, Id, Sampler, Site, Thread, ThreadActivity};

const FEWEST_SAMPLES: usize = 12;
/// The share of its life that a thread must have been running or ready to.
const RESTLESS_SHARE: f64 = 0.75;
/// The cores that a function must want where it moves between threads, as a goroutine does, or shares Python's GIL.
const RESTLESS_CORES: f64 = 0.5;
/// A thread that never blocks keeps a CPU for longer than this each time, however busy the machine.
const BRIEF_SLICE_NS: u64 = 100_000;
const YIELDING_CALLS: &[&str] = &["sched_yield", "osyield"];
const ADVICE: &str = "If it waits for something, make it block; if not, see why the loop does not end";

/// The finding, and the threads that it is about.
pub fn of(evidence: &Evidence) -> Option<(Finding, Vec<Id<Thread>>)> {
    let samples = evidence.is_busy().then(|| cpu_samples(evidence, |_| true))?;
    let polls = Polls::new(evidence);
    let mut by_thread: FxHashMap<Id<Thread>, Vec<&CpuSample>> = FxHashMap::default();
    samples.iter().for_each(|sample| by_thread.entry(sample.thread).or_default().push(sample));
    let threads = evidence.sampling.threads.iter();
    let sampled: Vec<_> =
        threads.filter_map(|it| Some((it, by_thread.get(&it.thread)?.as_slice()))).collect();
    let (text, threads) = match in_threads(evidence, &polls, &sampled) {
        Some(found) => found,
        None => (in_function(evidence, &polls, &sampled)?, Vec::new()),
    };
    Some((Finding { kind: FindingKind::Spinning, text: format!("{text}. {ADVICE}.") }, threads))
}

type SampledThread<'a> = (&'a ThreadActivity, &'a [&'a CpuSample<'a>]);

fn in_threads(
    evidence: &Evidence,
    polls: &Polls,
    sampled: &[SampledThread],
) -> Option<(String, Vec<Id<Thread>>)> {
    let is_restless = |(activity, samples): &&SampledThread| {
        let life_ns = activity.last_seen_ns - activity.first_seen_ns;
        life_ns >= SHORTEST_NS
            && evidence.ready_ns(activity) as f64 >= RESTLESS_SHARE * life_ns as f64
            && samples.len() >= FEWEST_SAMPLES
            && !naps(evidence, (activity, samples))
            && !by_design::explains(evidence, samples)
    };
    let mut restless: Vec<_> = sampled.iter().filter(is_restless).collect();
    restless.sort_by_key(|(_, samples)| std::cmp::Reverse(samples.len()));
    let mut sites: FxHashMap<Option<Id<Thread>>, Vec<(&Function, &Site)>> = FxHashMap::default();
    for function in evidence.profile.functions.iter().filter(|_| !restless.is_empty()) {
        let on_cpu = function.sites.iter().filter(|site| site.costs.default_cost() > 0);
        on_cpu.for_each(|site| sites.entry(site.thread).or_default().push((function, site)));
    }
    let mut loops = restless.into_iter().filter_map(|&(activity, samples)| {
        let by_sites =
            || in_tight_loop(evidence, polls, (activity, samples), sites.remove(&Some(activity.thread))?);
        Some((activity.thread, polls.judge(samples, unsampled(evidence, activity)).or_else(by_sites)?))
    });
    let (first, Polling { place, evidence: reason }) = loops.next()?;
    let threads: Vec<_> = [first].into_iter().chain(loops.map(|(thread, _)| thread)).collect();
    let text = format!(
        "{} {} spinning{}: {} never blocks, and {reason}",
        some_threads(&evidence.profile.thread_label(first), threads.len()),
        if threads.len() == 1 { "is" } else { "are" },
        place.map_or(String::new(), |place| format!(" in {place}")),
        if threads.len() == 1 { "it" } else { "the first" },
    );
    Some((text, threads))
}

/// Whether a thread sleeps briefly and often. On a busy machine it then waits for a CPU all the time, as a spinner does.
fn naps(evidence: &Evidence, (activity, samples): SampledThread) -> bool {
    let cpu_ns = activity.cpu_ns().unwrap_or(0);
    let yields =
        samples.iter().filter_map(|it| it.call.as_ref()).filter(|call| call.is_one_of(&[YIELDING_CALLS]));
    evidence.behaviour.slices.get(&activity.thread).is_some_and(|slices| cpu_ns / slices < BRIEF_SLICE_NS)
        && activity.waiting_ns > Some(cpu_ns)
        && 4 * yields.count() < samples.len()
}

fn in_tight_loop(
    evidence: &Evidence,
    polls: &Polls,
    (activity, samples): SampledThread,
    sites: Vec<(&Function, &Site)>,
) -> Option<Polling> {
    // Where the kernel's frames are unseen, its work looks like one instruction.
    let registers = evidence.behaviour.changed_registers.get(activity.thread.index()).copied().flatten();
    let registers = registers.filter(|_| activity.user_ns > activity.kernel_ns)?;
    let polled = samples.iter().filter(|sample| polls.asking(sample).is_some()).count();
    // A loop that mostly polls has been judged as one.
    (2 * polled < samples.len()).then_some(())?;
    let reason = tight_loop::of(evidence, sites, polled as u64, samples.len() as u64, registers)?;
    let place = polls.attribution.responsible(samples.iter().map(|sample| (sample.stack, 1.0)));
    Some(Polling {
        place: place.filter(|it| !reason.contains(&it.label)).map(|it| it.label),
        evidence: reason,
    })
}

/// A function of the application that polls through its language's library, on whichever threads.
fn in_function(evidence: &Evidence, polls: &Polls, sampled: &[SampledThread]) -> Option<String> {
    let function_of = |sample: &CpuSample| Some(polls.attribution.places(sample.stack).next()?.function);
    let cores_of_samples = || {
        sampled.iter().flat_map(|&(activity, samples)| {
            let cores =
                evidence.ready_ns(activity) as f64 / evidence.duration_ns() as f64 / samples.len() as f64;
            samples.iter().map(move |&sample| (sample, cores))
        })
    };
    let polling = cores_of_samples().filter(|(sample, _)| polls.of_language[sample.stack.index()].is_some());
    let (function, _) =
        *ranked(polling.filter_map(|(sample, cores)| Some((function_of(sample)?, cores)))).first()?;
    let (samples, cores): (Vec<&CpuSample>, Vec<f64>) =
        cores_of_samples().filter(|(sample, _)| function_of(sample) == Some(function)).unzip();
    (samples.len() >= FEWEST_SAMPLES && cores.iter().sum::<f64>() >= RESTLESS_CORES).then_some(())?;
    let Polling { place, evidence: reason } = polls.judge(&samples, 0.0)?;
    Some(format!("{} is spinning: {reason}", place?))
}

/// A thread's time in the kernel that no sample stands for, in samples.
fn unsampled(evidence: &Evidence, activity: &ThreadActivity) -> f64 {
    let is_unsampled = evidence.sampling.sampler == Sampler::Perf && !evidence.behaviour.sees_kernel;
    let kernel_ns = activity.kernel_ns.filter(|_| is_unsampled).unwrap_or(0);
    kernel_ns as f64 / 1e9 * f64::from(evidence.sampling.rate_hz)
}
