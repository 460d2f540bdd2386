//! Threads and processes that are born and end all the time.

use super::evidence::{Evidence, commonest};
use super::wording::percent;
use whycpu_profile::{Finding, FindingKind, Function, ThreadActivity};

/// It takes this many in all, and this many a second.
const MANY: usize = 25;
/// Less time than this may be that of live threads which were not read, as each had used next to nothing.
const LEAST_UNSEEN_NS: u64 = 25_000_000;
/// The functions of the C library that start a thread or a process, without the underscores and `libc_` before them.
const SPAWNING_CALLS: &[&str] =
    &["pthread_create", "fork", "vfork", "posix_spawn", "posix_spawnp", "system", "popen"];

pub fn of(evidence: &Evidence) -> Option<Finding> {
    let text = seen(evidence).or_else(|| unseen(evidence))?;
    Some(Finding { kind: FindingKind::ThreadChurn, text })
}

fn seen(evidence: &Evidence) -> Option<String> {
    let Evidence { profile, sampling, .. } = evidence;
    let passing: Vec<&ThreadActivity> =
        sampling.threads.iter().filter(|thread| thread.is_passing()).collect();
    let rate = passing.len() as f64 * 1e9 / evidence.duration_ns().max(1) as f64;
    if passing.len() < MANY || rate < MANY as f64 {
        return None;
    }
    let mut lives: Vec<u64> =
        passing.iter().map(|thread| thread.last_seen_ns - thread.first_seen_ns).collect();
    lives.sort_unstable();
    let processes = passing.iter().filter(|activity| profile.is_main_thread(activity.thread)).count();
    let are_processes = 2 * processes > passing.len();
    let (what, advice) = if are_processes {
        ("processes", "If that time goes to starting them, give each more work, or keep them running")
    } else {
        ("threads", "Reuse them in a pool")
    };
    let names = passing.iter().filter_map(|activity| {
        if are_processes { Some(&profile.threads[activity.thread].name) } else { activity.entry.as_ref() }
    });
    let doing = commonest(names.map(|name| (name, 1)));
    Some(format!(
        "{} {what} were born and ended, {rate:.0} a second{}{}. They typically lived {:.1} ms, and used {} of the \
         CPU time. {advice}.",
        passing.len(),
        starter(evidence),
        doing.map_or(String::new(), |(name, _)| format!(", most often to run {name}")),
        lives[lives.len() / 2] as f64 / 1e6,
        percent(passing.iter().filter_map(|thread| thread.cpu_ns()).sum(), sampling.cpu_ns.unwrap_or(0)),
    ))
}

fn unseen(evidence: &Evidence) -> Option<String> {
    let (cpu_ns, unseen_ns) = (evidence.sampling.cpu_ns?, evidence.behaviour.unseen_ns);
    (evidence.is_busy() && 2 * unseen_ns > cpu_ns && unseen_ns >= LEAST_UNSEEN_NS).then(|| {
        format!(
            "{} of the CPU time went to threads or processes that were born and ended between two looks{}. Reuse \
             them in a pool.",
            percent(unseen_ns, cpu_ns),
            starter(evidence),
        )
    })
}

/// Who starts them, as a clause: a function that was caught running or waiting in the act, or else a thread.
fn starter(evidence: &Evidence) -> String {
    let spawning = evidence.outermost(|function: &Function| {
        let name = function.name.trim_start_matches('_').trim_start_matches("libc_");
        SPAWNING_CALLS
            .iter()
            .any(|call| name.strip_prefix(call).is_some_and(|it| it.is_empty() || it.starts_with('@')))
            || evidence.is_listed(function, |language| language.spawning_functions)
    });
    let stacks = evidence.sampling.samples.iter().filter_map(|sample| sample.stack);
    let caught = stacks.filter(|stack| spawning[stack.index()].is_some()).map(|stack| (stack, 1.0));
    let by_thread = || {
        let starters = &evidence.behaviour.starters;
        let (thread, count) = commonest(starters.values().map(|&thread| (thread, 1)))?;
        (2 * count > starters.len() as u64)
            .then(|| format!("thread {}", evidence.profile.thread_label(thread)))
    };
    let who = evidence.attribution().responsible(caught).map(|it| it.label).or_else(by_thread);
    who.map_or(String::new(), |who| format!(", started by {who}"))
}
