//! A busy target that spends its time collecting garbage.

use super::evidence::{Evidence, commonest};
use super::percent;
use whycpu_profile::{Finding, FindingKind, Id, Thread, ThreadActivity};

/// The functions under which collectors work, by the start of their names: Go, V8, HotSpot, CPython, Ruby,
/// Lua, Boehm, .NET and PHP.
const COLLECTOR_FUNCTIONS: &[&str] = &[
    "runtime.gcBgMarkWorker",
    "runtime.gcDrain",
    "runtime.gcAssistAlloc",
    "runtime.gcStart",
    "runtime.gcMark",
    "runtime.bgsweep",
    "runtime.bgscavenge",
    "runtime.sweepone",
    "runtime.(*sweepLocked).sweep",
    "v8::internal::Heap::CollectGarbage",
    "v8::internal::Heap::PerformGarbageCollection",
    "v8::internal::Scavenger",
    "v8::internal::ConcurrentMarking",
    "v8::internal::IncrementalMarking",
    "v8::internal::MarkCompactCollector",
    "v8::internal::MinorMark",
    "v8::internal::Sweeper",
    "v8::internal::PageEvacuationJob",
    "v8::internal::PointersUpdatingJob",
    "VM_GenCollect",
    "VM_G1",
    "VM_ParallelGC",
    "VM_SerialGC",
    "VM_SerialCollect",
    "GenCollectedHeap::do_collection",
    crate::code::PYTHON_COLLECTOR,
    "gc_collect",
    "_PyGC_Collect",
    "_Py_RunGC",
    "deduce_unreachable",
    "garbage_collect",
    "gc_start",
    "gc_marks",
    "gc_sweep",
    "luaC_step",
    "luaC_fullgc",
    "GC_try_to_collect",
    "GC_mark_from",
    "WKS::gc_heap::garbage_collect",
    "SVR::gc_heap::gc_thread_function",
    "zend_gc_collect_cycles",
];
/// The threads that do nothing else, by the start of their names.
const COLLECTOR_THREADS: &[&str] =
    &["GC Thread", "G1 ", "ZWorker", "Shenandoah", "ParGC", "Gang worker", ".NET BGC", ".NET Server GC"];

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
    let collectors = evidence.outermost(|function| starts_with_any(&function.name, COLLECTOR_FUNCTIONS));
    let parts = evidence.profile.contexts.iter().zip(collectors).filter_map(|(context, collector)| {
        let by_function = collector.map(|function| function.name.as_str());
        Some((by_function.or(collector_thread(evidence, context.thread))?, context.costs.default_cost()))
    });
    parts.collect()
}

fn collector_thread<'a>(evidence: &Evidence<'a>, thread: Id<Thread>) -> Option<&'a str> {
    Some(evidence.profile.threads[thread].name.as_str())
        .filter(|name| starts_with_any(name, COLLECTOR_THREADS))
}

fn starts_with_any(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}
