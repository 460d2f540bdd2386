//! The report of `inspect` and `watch`.

pub(crate) mod hot_loop;
pub(crate) mod hot_spots;
pub(crate) mod threads;
mod time;

use super::tables;
use crate::Options;
use crate::term::{Page, Tone, bytes, counted, duration, share, shorten};
use whycpu_profile::{Cost, Ending, KERNEL_MODULE, Profile, Sampler, Sampling};

/// A target that uses fewer cores is called idle.
const IDLE_CORES: f64 = 0.005;
/// Fewer samples say too little to lead with.
const FEW_SAMPLES: u64 = 5;
/// The longest name of a function in a sentence or a call path.
const NAME_WIDTH: usize = 70;

/// How much CPU the target used, and on what.
pub(super) fn answer(profile: &Profile) -> String {
    let sampling = profile.sampling.as_ref();
    let subject = match &*profile.processes {
        [only] => format!("{} (PID {})", profile.run.target, only.pid),
        all => format!("{} ({})", profile.run.target, counted(all.len() as u64, "process")),
    };
    let (total, samples) = (profile.total_cost(), profile.count_samples(profile.shown()));
    let noun = &profile.shown_cost().plural;
    let doing = profile.sums().hottest_function().filter(|_| samples >= FEW_SAMPLES).map_or(
        String::new(),
        |(function, own)| {
            let owner =
                if profile.modules[function.module].name == KERNEL_MODULE && function.name != KERNEL_MODULE {
                    "the kernel's "
                } else {
                    ""
                };
            let name = shorten(&function.name, NAME_WIDTH);
            let lead = if own < total.div_ceil(4) { "spread widely, with at most " } else { "" };
            format!(", {lead}{} of its {noun} in {owner}{name}", share(own, total))
        },
    );
    let doing = unsampled_kernel(profile).unwrap_or(doing);
    let Some((sampling, cores)) =
        sampling.and_then(|sampling| Some((sampling, profile.cores(sampling.cpu_ns?)?)))
    else {
        return format!("{subject} has {}{doing}.", counted(samples, "sample"));
    };
    let span = duration(profile.run.duration_ns.unwrap_or(0));
    let ending = match profile.run.ending {
        Ending::Gone => ", and then ended".to_owned(),
        Ending::Exited(status @ 1..) => format!(", and exited with status {status}"),
        Ending::Signalled(signal) => format!(", and was ended by signal {signal}"),
        _ => String::new(),
    };
    if cores < IDLE_CORES {
        return format!(
            "{subject} was idle: it used {} of CPU time in {span}{ending}.",
            duration(sampling.cpu_ns.unwrap_or(0))
        );
    }
    let shares = [
        sampling.quota_cpus.map(|quota| {
            format!("{:.0}% of its quota of {}", 100.0 * cores / quota, (quota * 1e3).round() / 1e3)
        }),
        sampling
            .machine_cpus
            .map(|cpus| format!("{:.0}% of the machine", 100.0 * cores / f64::from(cpus.max(1)))),
    ];
    let shares: Vec<String> = shares.into_iter().flatten().collect();
    let shares = if shares.is_empty() { String::new() } else { format!(" ({})", shares.join(", ")) };
    format!("{subject} used {cores:.2} cores{shares} over {span}{doing}{ending}.")
}

/// The share of the time that was spent in the kernel, if that is most of it and no sample shows it.
fn unsampled_kernel(profile: &Profile) -> Option<String> {
    let sampling = profile.sampling.as_ref().filter(|sampling| sampling.sampler != Sampler::Ptrace)?;
    let (kernel_ns, cpu_ns) =
        (sampling.threads.iter().filter_map(|thread| thread.kernel_ns).sum(), sampling.cpu_ns?);
    let is_sampled = profile.modules.iter().any(|module| module.name == KERNEL_MODULE);
    (kernel_ns > cpu_ns / 2 && !is_sampled)
        .then(|| format!(", {} of that in the kernel", share(kernel_ns, cpu_ns)))
}

pub(super) fn evidence(page: &mut Page, profile: &Profile, options: &Options) {
    let pools = profile.pools();
    if let Some(sampling) = &profile.sampling {
        // The HTML page has lanes for this.
        if page.is_terminal() {
            time::over_time(page, profile, sampling, options.rows);
        }
        threads::pools(page, profile, &pools, options.rows);
        threads::threads(page, profile, sampling, options.rows);
    }
    hot_spots::by_pool(page, profile, &pools, options.rows);
    tables::functions(page, profile, &profile.sums().flat_graph(), options.rows);
    tables::inlined(page, profile, options.rows);
    hot_spots::modules(page, profile, options.rows);
    hot_loop::hottest_loop(page, profile, options);
    if let Some(sampling) = &profile.sampling {
        page.gap();
        page.paragraph(Tone::Faint, "", &method(profile, sampling));
    }
}

/// How the result was come by, and at what price.
fn method(profile: &Profile, sampling: &Sampling) -> String {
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
    if profile.costs.len() > 1 {
        let names: Vec<&str> = profile.costs.iter().map(|cost| cost.name.as_str()).collect();
        text +=
            &format!(" The tables show {}; --cost takes {}.", profile.shown_cost().name, names.join(", "));
    }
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
