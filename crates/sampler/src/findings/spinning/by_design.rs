//! Busy waits that belong to a healthy server. They are no fault, but nor is their CPU time work.

use crate::findings::evidence::Evidence;
use crate::findings::system_calls::CpuSample;
use crate::findings::wording::percent;
use whycpu_profile::{Function, Id, Profile};

/// Under load, the I/O threads of Redis 6 and 7 spin until the main one hands them clients, and that one spins until
/// they are done. All else happens in the callees of these.
const REDIS: [&str; 3] = [
    "IOThreadMain",
    "handleClientsWithPendingReadsUsingThreads",
    "handleClientsWithPendingWritesUsingThreads",
];

fn is_busy_wait(profile: &Profile, function: Id<Function>) -> bool {
    REDIS.contains(&&*profile.functions[function].name)
}

/// Whether most of a thread's `samples` are in such a wait.
pub fn explains(evidence: &Evidence, samples: &[&CpuSample]) -> bool {
    let innermost = samples.iter().map(|sample| evidence.sampling.stacks[sample.stack].step.function);
    2 * innermost.filter(|&function| is_busy_wait(evidence.profile, function)).count() > samples.len()
}

/// What a reader must know of the CPU time of `profile`, if a fifth of it is in such waits.
pub fn caveat(profile: &Profile) -> Option<String> {
    let waits = profile.contexts.iter().filter(|context| is_busy_wait(profile, context.function));
    let (samples, total) =
        (waits.map(|context| context.costs.default_cost()).sum::<u64>(), profile.total_cost());
    (5 * samples > total).then(|| {
        format!(
            "{} of samples are no work: under load, Redis's I/O threads and its main thread busy-wait for each other by \
             design. If the CPUs are needed, lower io-threads.",
            percent(samples, total)
        )
    })
}
