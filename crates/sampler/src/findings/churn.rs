//! Threads and processes that are born and end all the time.

use super::evidence::{Evidence, commonest};
use super::wording::percent;
use whycpu_profile::{Finding, FindingKind, ThreadActivity};

/// It takes this many in all, and this many a second.
const MANY: usize = 25;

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
        "{} {what} were born and ended, {rate:.0} a second{}. They typically lived {:.1} ms, and used {} of the \
         CPU time. {advice}.",
        passing.len(),
        doing.map_or(String::new(), |(name, _)| format!(", most often to run {name}")),
        lives[lives.len() / 2] as f64 / 1e6,
        percent(passing.iter().filter_map(|thread| thread.cpu_ns()).sum(), sampling.cpu_ns.unwrap_or(0)),
    ))
}

fn unseen(evidence: &Evidence) -> Option<String> {
    let (cpu_ns, unseen_ns) = (evidence.sampling.cpu_ns?, evidence.behaviour.unseen_ns);
    (evidence.is_busy() && 2 * unseen_ns > cpu_ns).then(|| {
        format!(
            "{} of the CPU time went to threads or processes that were born and ended between two looks. Reuse \
             them in a pool.",
            percent(unseen_ns, cpu_ns)
        )
    })
}
