//! A busy target that spends its time collecting garbage.

use super::evidence::{Evidence, commonest, on_cpu};
use super::wording::{percent, share};
use crate::stacks::COLLECTOR;
use whycpu_profile::{Finding, FindingKind, Id, Thread, ThreadActivity};
use whycpu_runtimes::LANGUAGES;

/// How the names of the Boehm collector's functions begin. It belongs to no one language.
const BOEHM_FUNCTIONS: &[&str] = &["GC_try_to_collect", "GC_mark_from"];
/// Fewer samples do not tell who allocates.
const FEWEST_SAMPLES: usize = 3;

pub fn of(evidence: &Evidence) -> Option<Finding> {
    evidence.is_busy().then_some(())?;
    let samples = on_cpu(evidence.sampling).count() as u64;
    let (parts, whole) = if samples == 0 {
        (by_times(evidence), evidence.sum(ThreadActivity::cpu_ns))
    } else {
        (by_samples(evidence), samples)
    };
    let collecting: u64 = parts.iter().map(|(_, amount)| amount).sum();
    let (place, _) = commonest(parts).filter(|_| 5 * collecting >= 2 * whole)?;
    let text = format!(
        "{} of the CPU time goes to garbage collection, most of all in {place}{}. Allocate less, give the heap \
         more room, or look for a leak that has filled it.",
        percent(collecting, whole),
        allocator(evidence).unwrap_or_default(),
    );
    Some(Finding { kind: FindingKind::GcHeavy, text })
}

/// The CPU time of each of the collector's threads.
fn by_times<'a>(evidence: &Evidence<'a>) -> Vec<(&'a str, u64)> {
    let threads = evidence.sampling.threads.iter();
    threads
        .filter_map(|thread| Some((collector_thread(evidence, thread.thread)?, thread.cpu_ns()?)))
        .collect()
}

/// The samples under each of the collector's functions, or else in its threads.
fn by_samples<'a>(evidence: &Evidence<'a>) -> Vec<(&'a str, u64)> {
    let collectors = evidence.outermost(|function| is_collector(&function.name));
    let parts = on_cpu(evidence.sampling).filter_map(|(sample, stack)| {
        let thread = evidence.profile.contexts[sample.context].thread;
        Some((collectors[stack.index()].or(collector_thread(evidence, thread))?, 1))
    });
    parts.collect()
}

/// The function of the application under which the allocator runs most, or sets the collector off, as a clause.
fn allocator(evidence: &Evidence) -> Option<String> {
    let allocating = evidence.outermost(|function| {
        is_collector(&function.name)
            || LANGUAGES.iter().any(|language| starts_with_any(&function.name, language.allocator_functions))
    });
    let attribution = evidence.attribution();
    let stacks =
        on_cpu(evidence.sampling).map(|(_, stack)| stack).filter(|it| allocating[it.index()].is_some());
    let stacks: Vec<_> = stacks.filter(|&stack| attribution.places(stack).next().is_some()).collect();
    let found = attribution
        .responsible(stacks.iter().map(|&stack| (stack, 1.0)))
        .filter(|_| stacks.len() >= FEWEST_SAMPLES)?;
    Some(format!(
        ", and {} of the sampled allocation is by {}",
        share(found.weight, stacks.len() as f64),
        found.label
    ))
}

fn collector_thread<'a>(evidence: &Evidence<'a>, thread: Id<Thread>) -> Option<&'a str> {
    Some(evidence.profile.threads[thread].name.as_str())
        .filter(|name| LANGUAGES.iter().any(|language| starts_with_any(name, language.collector_threads)))
}

fn is_collector(function: &str) -> bool {
    function == COLLECTOR
        || starts_with_any(function, BOEHM_FUNCTIONS)
        || LANGUAGES.iter().any(|language| starts_with_any(function, language.collector_functions))
}

fn starts_with_any(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}
