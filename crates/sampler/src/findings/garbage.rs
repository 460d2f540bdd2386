//! A busy target that spends its time collecting garbage.

use super::evidence::{Evidence, commonest};
use super::wording::percent;
use crate::stacks::COLLECTOR;
use whycpu_profile::{Finding, FindingKind, Id, Thread, ThreadActivity};
use whycpu_runtimes::LANGUAGES;

/// How the names of the Boehm collector's functions begin. It belongs to no one language.
const BOEHM_FUNCTIONS: &[&str] = &["GC_try_to_collect", "GC_mark_from"];

pub fn of(evidence: &Evidence) -> Option<Finding> {
    let (parts, whole) = if evidence.sampling.samples.is_empty() {
        (by_times(evidence), evidence.sum(ThreadActivity::cpu_ns))
    } else {
        (by_samples(evidence), evidence.profile.total_cost())
    };
    let collecting: u64 = parts.iter().map(|(_, amount)| amount).sum();
    let (place, _) = commonest(parts).filter(|_| evidence.is_busy() && 5 * collecting >= 2 * whole)?;
    let text = format!(
        "{} of the CPU time goes to garbage collection, most of all in {place}. Allocate less, give the heap \
         more room, or look for a leak that has filled it.",
        percent(collecting, whole)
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
fn by_samples<'a>(evidence: &'a Evidence) -> Vec<(&'a str, u64)> {
    let collectors = evidence.outermost(|function| is_collector(&function.name));
    let parts = evidence.profile.contexts.iter().zip(collectors).filter_map(|(context, collector)| {
        let by_function = collector.map(|function| function.name.as_str());
        Some((by_function.or(collector_thread(evidence, context.thread))?, context.costs.default_cost()))
    });
    parts.collect()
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
