//! The closing line of the report on samples.

use crate::term::{bytes, counted, duration, share};
use crate::text::tables;
use whycpu_profile::{Cost, Profile, Sampler, Sampling};

/// How the result was come by, and at what price.
pub(super) fn method(profile: &Profile, sampling: &Sampling) -> String {
    let samples = profile.count_samples(Cost::DEFAULT);
    let mut text = match sampling.sampler {
        Sampler::Proc => "Read from /proc.".to_owned(),
        sampler => {
            let source = if sampler == Sampler::Perf { "perf events" } else { "ptrace" };
            let rate =
                if sampling.rate_hz > 0 { format!(" at {} Hz", sampling.rate_hz) } else { String::new() };
            let whole = (samples > 0)
                .then(|| format!("; {} reach their thread's root", share(sampling.complete_stacks, samples)));
            format!("{}{rate} by {source}{}.", counted(samples, "sample"), whole.unwrap_or_default())
        }
    };
    text += &tables::choice_of_costs(profile);
    let Some(overhead) = sampling.overhead else { return text };
    if sampling.sampler == Sampler::Ptrace {
        let (all, longest) = (duration(overhead.paused_ns), duration(overhead.longest_pause_ns));
        text += &format!(" Threads were paused for at most {all} in all, and {longest} at a time.");
    }
    text +=
        &format!(" whycpu used {} of CPU and {}", duration(overhead.cpu_ns), bytes(overhead.memory_bytes));
    let of_quota = profile.cores(overhead.cpu_ns).zip(sampling.quota_cpus).filter(|_| overhead.shares_quota);
    text + &of_quota.map_or(".".to_owned(), |(cores, quota)| {
        format!(", and so spent {:.1}% of the target's quota.", 100.0 * cores / quota)
    })
}
