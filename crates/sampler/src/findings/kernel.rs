//! A busy target that spends its time in the kernel.

use super::evidence::{Evidence, commonest};
use super::wording::{percent, seconds};
use whycpu_profile::{Context, Finding, FindingKind, Id, KERNEL_MODULE, Thread, ThreadActivity};

pub fn of(evidence: &Evidence) -> Option<Finding> {
    let kernel_ns = evidence.sum(|thread| thread.kernel_ns);
    let cpu_ns = evidence.sampling.cpu_ns.filter(|_| evidence.is_busy())?;
    let (thread, kernel_ns, cpu_ns) = if 2 * kernel_ns > cpu_ns {
        (None, kernel_ns, cpu_ns)
    } else {
        let thread = heaviest_thread(evidence, cpu_ns)?;
        (Some(thread.thread), thread.kernel_ns?, thread.cpu_ns()?)
    };
    let whose =
        thread.map_or(String::new(), |id| format!(" of thread {}", evidence.profile.thread_label(id)));
    let text = format!(
        "{} of the CPU time{whose} is spent in the kernel ({} of {}){}. Look for many small system calls, page \
         faults or contended locks.",
        percent(kernel_ns, cpu_ns),
        seconds(kernel_ns),
        seconds(cpu_ns),
        where_sampled(evidence, thread),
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
fn where_sampled(evidence: &Evidence, thread: Option<Id<Thread>>) -> String {
    let profile = evidence.profile;
    let is_meant = |context: &Context| {
        context.costs.default_cost() > 0 && thread.is_none_or(|thread| thread == context.thread)
    };
    let sampled =
        || profile.contexts.rows().filter(|(_, context)| is_meant(context) && evidence.is_in_kernel(context));
    let way_in = |id| {
        let caller = profile.stack(id).find(|context| !evidence.is_in_kernel(context))?;
        Some(&evidence.function(caller).name)
    };
    let mut text = String::new();
    let ways_in = sampled().filter_map(|(id, context)| Some((way_in(id)?, context.costs.default_cost())));
    if let Some((call, samples)) = commonest(ways_in) {
        let total = sampled().map(|(_, context)| context.costs.default_cost()).sum();
        text += &format!(", {} of that entered from {call}", percent(samples, total));
    }
    let named =
        sampled().map(|(_, context)| (&evidence.function(context).name, context.costs.default_cost()));
    if let Some((function, _)) = commonest(named).filter(|(name, _)| *name != KERNEL_MODULE) {
        text += &format!("; the hottest kernel function is {function}");
    }
    text
}
