//! Threads that never block, and go round a loop that shows no work.
//!
//! A tight loop alone proves nothing, since number crunching has them too. What sets spinning apart is that
//! hardly a register changes, or that the loop only asks the system whether there is something to do.

use super::evidence::{Evidence, SHORTEST_NS, commonest};
use super::wording::{percent, some_threads};
use rustc_hash::FxHashMap;
use whycpu_profile::{Finding, FindingKind, Function, Id, Site, Thread, ThreadActivity};

const FEWEST_SAMPLES: u64 = 12;
/// The share of its life that a thread must have been running or ready to.
const RESTLESS_SHARE: f64 = 0.75;
/// Nine in ten samples of a tight loop fall on no more instructions than this, or lines of a script.
const TIGHT_SITES: usize = 24;
const TIGHT_LINES: usize = 2;
/// The instruction pointer, a counter, and a few values.
const FEW_REGISTERS: u8 = 5;
/// Calls that do nothing but wait, or ask whether to.
const POLLING_CALLS: &[&str] = &[
    "sched_yield",
    "epoll_wait",
    "epoll_pwait",
    "epoll_pwait2",
    "poll",
    "ppoll",
    "select",
    "pselect",
    "nanosleep",
    "clock_nanosleep",
    "usleep",
    "pthread_spin_lock",
    "pthread_spin_trylock",
    "pthread_mutex_trylock",
    "sem_trywait",
    "clock_gettime",
    "gettimeofday",
    "time",
    "waitpid",
    "runtime.osyield",
    "runtime.procyield",
    "runtime.Gosched",
];

pub fn of(evidence: &Evidence) -> Option<Finding> {
    let profile = evidence.profile;
    let samples = profile.sums().thread_costs();
    let is_restless = |activity: &&ThreadActivity| {
        let life_ns = activity.last_seen_ns - activity.first_seen_ns;
        life_ns >= SHORTEST_NS
            && evidence.ready_ns(activity) as f64 >= RESTLESS_SHARE * life_ns as f64
            && samples[activity.thread.index()] >= FEWEST_SAMPLES
    };
    let mut restless: Vec<&ThreadActivity> = evidence.sampling.threads.iter().filter(is_restless).collect();
    if restless.is_empty() {
        return None;
    }
    restless.sort_by_key(|activity| std::cmp::Reverse(samples[activity.thread.index()]));
    let mut sites: FxHashMap<Id<Thread>, Vec<(&Function, &Site)>> = FxHashMap::default();
    for function in profile.functions.iter() {
        function
            .sites
            .iter()
            .filter_map(|site| Some((site.thread?, site)))
            .for_each(|(thread, site)| sites.entry(thread).or_default().push((function, site)));
    }
    let mut polls: FxHashMap<Id<Thread>, Vec<(&str, u64)>> = FxHashMap::default();
    let is_poll = |function: &Function| {
        POLLING_CALLS.contains(&function.name.trim_start_matches('_'))
            && profile.modules[function.module].name != whycpu_profile::KERNEL_MODULE
    };
    for (context, poll) in profile.contexts.iter().zip(evidence.outermost(is_poll)) {
        polls
            .entry(context.thread)
            .or_default()
            .extend(poll.map(|call| (call.name.as_str(), context.costs.default_cost())));
    }
    let mut reasons = restless.iter().filter_map(|activity| {
        // Where the kernel's frames are unseen, its work looks like one instruction.
        let (thread, is_own_work) = (activity.thread, activity.user_ns > activity.kernel_ns);
        let (all, registers) = (
            samples[thread.index()],
            evidence.behaviour.changed_registers.get(thread.index()).copied().flatten(),
        );
        let calls = polls.remove(&thread).unwrap_or_default();
        let polled: u64 = calls.iter().map(|(_, samples)| samples).sum();
        let reason = polling(calls, polled, all).or_else(|| {
            tight_loop(evidence, sites.remove(&thread).filter(|_| is_own_work)?, polled, all, registers?)
        })?;
        Some((thread, reason))
    });
    let (first, reason) = reasons.next()?;
    let count = 1 + reasons.count();
    let text = format!(
        "{} {} spinning: it never blocks, and {reason}. If it waits for something, make it block; if \
         not, see why the loop does not end.",
        some_threads(&profile.thread_label(first), count),
        if count == 1 { "is" } else { "are" },
    );
    Some(Finding { kind: FindingKind::Spinning, text })
}

fn polling(calls: Vec<(&str, u64)>, polled: u64, all: u64) -> Option<String> {
    let (call, samples) = commonest(calls).filter(|_| 3 * polled >= 2 * all)?;
    let (whole, part) = (percent(polled, all), percent(samples, all));
    Some(if whole == part {
        format!("{whole} of its samples are in calls of {call}, which return at once")
    } else {
        format!("{whole} of its samples are in calls that return at once, {part} in calls of {call}")
    })
}

fn tight_loop(
    evidence: &Evidence,
    mut sites: Vec<(&Function, &Site)>,
    polled: u64,
    all: u64,
    changed_registers: u8,
) -> Option<String> {
    sites.sort_by_key(|(_, site)| std::cmp::Reverse(site.costs.default_cost()));
    let is_script = sites.first()?.0.address.is_none();
    let mut covered = 0;
    let count =
        1 + sites.iter().take(if is_script { TIGHT_LINES } else { TIGHT_SITES }).position(|(_, site)| {
            covered += site.costs.default_cost();
            10 * covered >= 9 * (all - polled)
        })?;
    // An interpreter's own registers change with each of its instructions.
    if changed_registers > FEW_REGISTERS * if is_script { 2 } else { 1 } {
        return None;
    }
    sites.truncate(count);
    let (name, own) =
        commonest(sites.iter().map(|(function, site)| (&function.name, site.costs.default_cost())))?;
    let profile = evidence.profile;
    let lines = sites.iter().filter(|(function, _)| function.name == *name).filter_map(|(_, site)| {
        let location = &profile.locations[site.location?];
        Some(((location.file, location.line), site.costs.default_cost()))
    });
    let position = commonest(lines).map_or(String::new(), |((file, line), samples)| {
        let path = &profile.source_files[file].path;
        let part = if 10 * samples < 9 * own { "around " } else { "" };
        format!(" ({part}{}:{line})", path.rsplit('/').next().unwrap_or(path))
    });
    let place = if own == covered {
        format!(" of {name}{position}")
    } else {
        format!(", {} on those of {name}{position}", percent(own, all))
    };
    let unit = if is_script { "line" } else { "instruction" };
    let state = if is_script {
        ""
    } else if changed_registers <= 1 {
        ", with its registers standing still"
    } else {
        ", with hardly a register changing"
    };
    Some(format!(
        "{} of its samples fall on {count} {unit}{}{place}{state}",
        percent(covered, all),
        if count == 1 { "" } else { "s" },
    ))
}
