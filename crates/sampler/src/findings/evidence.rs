//! Where a busy target's time goes, when that is not its own work.

use super::facts::{Behaviour, Limits};
use super::{percent, seconds};
use rustc_hash::FxHashMap;
use std::hash::Hash;
use whycpu_profile::{
    Context, Finding, FindingKind as Kind, Function, KERNEL_MODULE, Profile, Sampling, ThreadActivity,
};

/// A target that wants fewer cores has no CPU problem to explain.
const BUSY_CORES: f64 = 0.25;
/// A shorter measurement shows little but a program's start.
pub const SHORTEST_NS: u64 = 250_000_000;
const CHURN_PER_SECOND: f64 = 25.0;
/// For each second that ran. A machine that mostly idles shows more, from waiting to be woken.
const MOST_STOLEN: f64 = 4.0;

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

pub struct Evidence<'a> {
    pub profile: &'a Profile,
    pub sampling: &'a Sampling,
    pub behaviour: &'a Behaviour,
    pub limits: &'a Limits,
}

/// The key with the greatest total, and that total.
pub fn commonest<K: Hash + Ord>(amounts: impl IntoIterator<Item = (K, u64)>) -> Option<(K, u64)> {
    let mut totals: FxHashMap<K, u64> = FxHashMap::default();
    amounts.into_iter().for_each(|(key, amount)| *totals.entry(key).or_default() += amount);
    totals.into_iter().filter(|&(_, total)| total > 0).max_by(|a, b| (a.1, &b.0).cmp(&(b.1, &a.0)))
}

impl Evidence<'_> {
    pub fn function(&self, context: &Context) -> &Function {
        &self.profile.functions[context.function]
    }

    pub fn is_in_kernel(&self, context: &Context) -> bool {
        self.profile.modules[self.function(context).module].name == KERNEL_MODULE
    }

    /// For each context, the outermost function on its stack that passes `test`.
    pub fn outermost(&self, test: impl Fn(&Function) -> bool) -> Vec<Option<&Function>> {
        let passes: Vec<bool> = self.profile.functions.iter().map(test).collect();
        let mut found: Vec<Option<&Function>> = Vec::with_capacity(self.profile.contexts.len());
        for context in self.profile.contexts.iter() {
            let inherited = context.parent.and_then(|parent| found[parent.index()]);
            found.push(inherited.or(passes[context.function.index()].then(|| self.function(context))));
        }
        found
    }

    fn duration_ns(&self) -> u64 {
        self.profile.run.duration_ns.unwrap_or(0)
    }

    fn sum(&self, time: impl Fn(&ThreadActivity) -> Option<u64>) -> u64 {
        self.sampling.threads.iter().filter_map(time).sum()
    }

    fn is_busy(&self) -> bool {
        let cpu_ns = self.sampling.cpu_ns.unwrap_or(0);
        // Waiting makes a held-back target busy, but not one that only wakes often.
        let wanted_ns = cpu_ns + self.sum(|thread| thread.waiting_ns).min(4 * cpu_ns);
        let is_starved = self.sampling.threads.iter().any(|thread| self.wants_a_core(thread));
        self.duration_ns() >= SHORTEST_NS
            && (is_starved || wanted_ns as f64 >= BUSY_CORES * self.duration_ns() as f64)
    }

    /// The time that a thread ran or would have. What a hypervisor withheld shows in none of its accounts.
    pub fn ready_ns(&self, thread: &ThreadActivity) -> u64 {
        let stolen =
            self.limits.machine_busy_ns.map_or(0.0, |busy| self.limits.stolen_ns as f64 / busy.max(1) as f64);
        (thread.cpu_ns().unwrap_or(0) as f64 * (1.0 + stolen.min(MOST_STOLEN))) as u64
            + thread.waiting_ns.unwrap_or(0)
    }

    fn wants_a_core(&self, thread: &ThreadActivity) -> bool {
        3 * self.ready_ns(thread) > 2 * self.duration_ns()
    }

    pub fn kernel(&self) -> Option<Finding> {
        let (kernel_ns, cpu_ns) = (self.sum(|thread| thread.kernel_ns), self.sampling.cpu_ns?);
        let is_heavy = |thread: &&ThreadActivity| {
            thread.kernel_ns > thread.user_ns.map(|user_ns| 2 * user_ns)
                && thread.kernel_ns > Some(cpu_ns / 5)
        };
        let heaviest = self.sampling.threads.iter().filter(is_heavy).max_by_key(|thread| thread.kernel_ns);
        let (whose, kernel_ns, cpu_ns) = match heaviest {
            _ if !self.is_busy() => return None,
            _ if 2 * kernel_ns > cpu_ns => (String::new(), kernel_ns, cpu_ns),
            // A thread that mostly sleeps is mostly in the kernel when it does not.
            Some(thread) if self.wants_a_core(thread) => (
                format!(" of thread {}", self.profile.thread_label(thread.thread)),
                thread.kernel_ns?,
                thread.cpu_ns()?,
            ),
            _ => return None,
        };
        let mut text = format!(
            "{} of the CPU time{whose} is spent in the kernel ({} of {})",
            percent(kernel_ns, cpu_ns),
            seconds(kernel_ns),
            seconds(cpu_ns)
        );
        let sampled = || {
            self.profile.contexts.rows().filter(|(_, context)| context.cost > 0 && self.is_in_kernel(context))
        };
        let way_in = |id| {
            Some(&self.function(self.profile.stack(id).find(|context| !self.is_in_kernel(context))?).name)
        };
        let total = sampled().map(|(_, context)| context.cost).sum();
        if let Some((call, samples)) =
            commonest(sampled().filter_map(|(id, context)| Some((way_in(id)?, context.cost))))
        {
            text += &format!(", {} of that entered from {call}", percent(samples, total));
        }
        let named = sampled().map(|(_, context)| (&self.function(context).name, context.cost));
        if let Some((function, _)) = commonest(named).filter(|(name, _)| *name != KERNEL_MODULE) {
            text += &format!("; the hottest kernel function is {function}");
        }
        text += ". Look for many small system calls, page faults or contended locks.";
        Some(Finding { kind: Kind::KernelHeavy, text })
    }

    pub fn churn(&self) -> Option<Finding> {
        let passing: Vec<&ThreadActivity> =
            self.sampling.threads.iter().filter(|thread| thread.is_passing()).collect();
        let rate = passing.len() as f64 * 1e9 / self.duration_ns().max(1) as f64;
        let (cpu_ns, unseen_ns) = (self.sampling.cpu_ns.unwrap_or(0), self.behaviour.unseen_ns);
        if rate < CHURN_PER_SECOND || (passing.len() as f64) < CHURN_PER_SECOND {
            return (self.is_busy() && 2 * unseen_ns > cpu_ns).then(|| Finding {
                kind: Kind::ThreadChurn,
                text: format!(
                    "{} of the CPU time went to threads or processes that were born and ended between two looks. Reuse \
                     them in a pool.",
                    percent(unseen_ns, cpu_ns)
                ),
            });
        }
        let mut lives: Vec<u64> =
            passing.iter().map(|thread| thread.last_seen_ns - thread.first_seen_ns).collect();
        lives.sort_unstable();
        let is_process = |activity: &&&ThreadActivity| self.profile.is_main_thread(activity.thread);
        let are_processes = 2 * passing.iter().filter(is_process).count() > passing.len();
        let name = |activity: &ThreadActivity| {
            if are_processes {
                Some(self.profile.threads[activity.thread].name.clone())
            } else {
                activity.entry.clone()
            }
        };
        let doing = commonest(passing.iter().filter_map(|activity| Some((name(activity)?, 1))));
        let text = format!(
            "{} {} were born and ended, {rate:.0} a second{}. They typically lived {:.1} ms, and used {} of the CPU time. \
             Reuse them in a pool.",
            passing.len(),
            if are_processes { "processes" } else { "threads" },
            doing.map_or(String::new(), |(name, _)| format!(", most often to run {name}")),
            lives[lives.len() / 2] as f64 / 1e6,
            percent(passing.iter().filter_map(|thread| thread.cpu_ns()).sum(), cpu_ns),
        );
        Some(Finding { kind: Kind::ThreadChurn, text })
    }

    pub fn garbage_collection(&self) -> Option<Finding> {
        let starts = |name: &str, prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        let by_thread = |thread| {
            Some(self.profile.threads[thread].name.as_str()).filter(|name| starts(name, COLLECTOR_THREADS))
        };
        let (parts, whole): (Vec<(&str, u64)>, u64) = if self.sampling.samples.is_empty() {
            let parts = self
                .sampling
                .threads
                .iter()
                .filter_map(|activity| Some((by_thread(activity.thread)?, activity.cpu_ns()?)));
            (parts.collect(), self.sum(ThreadActivity::cpu_ns))
        } else {
            let collectors = self.outermost(|function| starts(&function.name, COLLECTOR_FUNCTIONS));
            let part = |(context, collector): (&Context, _)| {
                let by_function = Option::map(collector, |function: &Function| function.name.as_str());
                Some((by_function.or(by_thread(context.thread))?, context.cost))
            };
            (
                self.profile.contexts.iter().zip(collectors).filter_map(part).collect(),
                self.profile.total_cost(),
            )
        };
        let collecting: u64 = parts.iter().map(|(_, amount)| amount).sum();
        let (place, _) = commonest(parts).filter(|_| self.is_busy() && 5 * collecting >= 2 * whole)?;
        let text = format!(
            "{} of the CPU time goes to garbage collection, most of all in {place}. Allocate less, give the heap more \
             room, or look for a leak that has filled it.",
            percent(collecting, whole)
        );
        Some(Finding { kind: Kind::GcHeavy, text })
    }
}
