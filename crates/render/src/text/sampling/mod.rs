//! The report of `inspect` and `watch`.

pub(crate) mod call_tree;
pub(crate) mod hot_loop;
mod method;
mod screen;
pub(crate) mod threads;
mod time;
mod waits;

use super::blame;
use crate::Options;
use crate::term::{Page, counted, duration, share};
use whycpu_profile::{Cost, Ending, FindingKind, KERNEL_MODULE, Profile, Sampler};

/// A target that uses fewer cores is called idle.
const IDLE_CORES: f64 = 0.005;
/// Fewer samples say too little to lead with.
const FEW_SAMPLES: u64 = 5;

/// The target, with its id or the number of its processes.
pub(super) fn subject(profile: &Profile) -> String {
    match &*profile.processes {
        [only] => format!("{} (PID {})", only.title.as_ref().unwrap_or(&profile.run.target), only.pid),
        all => format!("{} ({})", profile.run.target, counted(all.len() as u64, "process")),
    }
}

/// Whether a finding says that threads wait for something other than work.
fn is_held_up(profile: &Profile) -> bool {
    let kinds = [FindingKind::Deadlock, FindingKind::LockWait, FindingKind::Blocked];
    profile.findings.iter().any(|finding| kinds.contains(&finding.kind))
}

/// How much CPU the target used, and on what.
pub(super) fn answer(profile: &Profile) -> String {
    let sampling = profile.sampling.as_ref();
    let subject = subject(profile);
    let samples = profile.count_samples(profile.shown());
    let kernel = unsampled_kernel(profile);
    let whole = match profile.shown_cost() {
        cost if profile.shown() != Cost::DEFAULT || profile.sampling.iter().any(|it| it.cpu_ns.is_none()) => {
            format!("of its {}, ", cost.plural)
        }
        _ if kernel.is_some() => "of the rest, ".into(),
        _ => String::new(),
    };
    // One sample of waiting may stand for the whole measurement.
    let shows_waits = profile.costs.waiting() == Some(profile.shown());
    let cause =
        (samples >= FEW_SAMPLES || (shows_waits && samples > 0)).then(|| blame::clause(profile)).flatten();
    let (kernel, cause) =
        (kernel.unwrap_or_default(), cause.map(|it| format!("; {whole}{it}")).unwrap_or_default());
    let Some((sampling, cores)) =
        sampling.and_then(|sampling| Some((sampling, profile.cores(sampling.cpu_ns?)?)))
    else {
        return format!("{subject} has {}{kernel}{cause}.", counted(samples, "sample"));
    };
    let span = duration(profile.run.duration_ns.unwrap_or(0));
    let ending = match profile.run.ending {
        Ending::Gone => ", and then ended".to_owned(),
        Ending::Exited(status @ 1..) => format!(", and exited with status {status}"),
        Ending::Signalled(signal) => format!(", and was ended by signal {signal}"),
        _ => String::new(),
    };
    if cores < IDLE_CORES {
        let state = if is_held_up(profile) { "was waiting, not working" } else { "was idle" };
        return format!(
            "{subject} {state}: it used {} of CPU time in {span}{ending}{}.",
            duration(sampling.cpu_ns.unwrap_or(0)),
            if shows_waits { &cause } else { "" }
        );
    }
    let shares = [
        sampling.quota_cpus.map(|quota| {
            format!("{:.0}% of its quota of {}", 100.0 * cores / quota, (quota * 1e3).round() / 1e3)
        }),
        sampling
            .machine_cpus
            .map(|cpus| format!("{:.0}% of the machine", 100.0 * cores / f64::from(cpus.max(1)))),
        profile.findings.iter().any(|it| it.kind == FindingKind::NoLimit).then(|| "no CPU limit".into()),
    ];
    let shares: Vec<String> = shares.into_iter().flatten().collect();
    let shares = if shares.is_empty() { String::new() } else { format!(" ({})", shares.join(", ")) };
    format!("{subject} used {cores:.2} cores{shares} over {span}{kernel}{ending}{cause}.")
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
    screen::Evidence::of(profile, options).write(page);
}
