//! A busy target that spends its time in the kernel.

use super::evidence::{Evidence, commonest};
use super::{percent, seconds};
use whycpu_profile::{Finding, FindingKind, KERNEL_MODULE, ThreadActivity};

pub fn of(evidence: &Evidence) -> Option<Finding> {
    let kernel_ns = evidence.sum(|thread| thread.kernel_ns);
    let cpu_ns = evidence.sampling.cpu_ns.filter(|_| evidence.is_busy())?;
    let (whose, kernel_ns, cpu_ns) = if 2 * kernel_ns > cpu_ns {
        (String::new(), kernel_ns, cpu_ns)
    } else {
        let thread = heaviest_thread(evidence, cpu_ns)?;
        let label = evidence.profile.thread_label(thread.thread);
        (format!(" of thread {label}"), thread.kernel_ns?, thread.cpu_ns()?)
    };
    let text = format!(
        "{} of the CPU time{whose} is spent in the kernel ({} of {}){}. Look for many small system calls, page \
         faults or contended locks.",
        percent(kernel_ns, cpu_ns),
        seconds(kernel_ns),
        seconds(cpu_ns),
        where_sampled(evidence),
    );
    Some(Finding { kind: FindingKind::KernelHeavy, text })
}

fn heaviest_thread<'a>(evidence: &Evidence<'a>, cpu_ns: u64) -> Option<&'a ThreadActivity> {
    let is_heavy = |thread: &&ThreadActivity| {
        thread.kernel_ns > thread.user_ns.map(|user_ns| 2 * user_ns) && thread.kernel_ns > Some(cpu_ns / 5)
    };
    let heaviest = evidence.sampling.threads.iter().filter(is_heavy).max_by_key(|thread| thread.kernel_ns);
    // A thread that mostly sleeps is mostly in the kernel when it does not.
    heaviest.filter(|thread| evidence.wants_a_core(thread))
}

/// The commonest way into the kernel and its hottest function, as clauses, as far as samples show them.
fn where_sampled(evidence: &Evidence) -> String {
    let profile = evidence.profile;
    let sampled =
        || profile.contexts.rows().filter(|(_, context)| context.cost > 0 && evidence.is_in_kernel(context));
    let way_in = |id| {
        let caller = profile.stack(id).find(|context| !evidence.is_in_kernel(context))?;
        Some(&evidence.function(caller).name)
    };
    let mut text = String::new();
    let ways_in = sampled().filter_map(|(id, context)| Some((way_in(id)?, context.cost)));
    if let Some((call, samples)) = commonest(ways_in) {
        let total = sampled().map(|(_, context)| context.cost).sum();
        text += &format!(", {} of that entered from {call}", percent(samples, total));
    }
    let named = sampled().map(|(_, context)| (&evidence.function(context).name, context.cost));
    if let Some((function, _)) = commonest(named).filter(|(name, _)| *name != KERNEL_MODULE) {
        text += &format!("; the hottest kernel function is {function}");
    }
    text
}
