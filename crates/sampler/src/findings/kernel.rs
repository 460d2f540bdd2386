//! A busy target that spends its time in the kernel, and what for.
//!
//! A server that is doing its job spends much of its time on its sockets, so that part does not count.

use super::attribution::Attribution;
use super::evidence::{Evidence, commonest, ranked};
use super::system_calls::{
    ACCEPTING_CALLS, CpuSample, MULTIPLEXING_CALLS, NamedCall, READING_CALLS, WRITING_CALLS, cpu_samples,
    failure, usual_result,
};
use super::wording::{listed, percent, share};
use whycpu_profile::{Finding, FindingKind, Id, KERNEL_MODULE, Sampler, Thread, ThreadActivity};

const PAGE_FAULTS: &str = "page faults";
/// Parts of the names of the kernel's functions that tell why a thread entered it, other than for a system call.
const OTHER_ENTRIES: &[(&str, &str)] = &[
    ("page_fault", PAGE_FAULTS),
    ("do_mem_abort", PAGE_FAULTS),
    ("ret_from_fork", "clone"),
    ("do_exit", "exit"),
    ("do_signal", "signals"),
];
/// The calls that start and end threads and processes. Page faults come with them.
const LIFE_CYCLE_CALLS: &[&str] = &["clone", "clone3", "fork", "vfork", "execve", "exit", "exit_group"];
const TRANSFER_ADVICE: &str = "Move less data, or more in each call";
/// So many causes are named, if each has a twentieth.
const NAMED_CAUSES: usize = 3;
const LEAST_SHARE: f64 = 0.05;
/// Page faults take microseconds, so fewer for each second in the kernel explain little of it.
const MANY_FAULTS: f64 = 20_000.0;
/// Where only the ends of calls are sampled, a thread serves sockets if this share of them do. Those are the slow ones.
const SERVING_CALLS: f64 = 0.2;

/// The threads that the finding may be about.
struct Suspects<'a> {
    threads: Vec<&'a ThreadActivity>,
    /// The CPU time that theirs in the kernel is held against, and the share of it that makes a finding.
    cpu_ns: u64,
    threshold: f64,
    /// How a sentence names them, unless they are the whole target.
    whose: String,
}

/// The time of the `spinning` threads has its explanation.
pub fn of(evidence: &Evidence, spinning: &[Id<Thread>]) -> Option<Finding> {
    let cpu_ns = evidence.sum(ThreadActivity::cpu_ns);
    evidence.is_busy().then_some(())?;
    let threads: Vec<_> =
        evidence.sampling.threads.iter().filter(|it| !spinning.contains(&it.thread)).collect();
    // A thread that mostly sleeps is mostly in the kernel when it does not.
    let heavy = threads.iter().filter(|it| it.kernel_ns > Some(cpu_ns / 5) && evidence.wants_a_core(it));
    let heaviest = heavy.max_by_key(|thread| thread.kernel_ns).map(|&thread| Suspects {
        threads: vec![thread],
        cpu_ns: thread.cpu_ns().unwrap_or(0),
        threshold: 2.0 / 3.0,
        whose: format!(" of thread {}", evidence.profile.thread_label(thread.thread)),
    });
    let whose = if spinning.is_empty() { "" } else { ", beside that of spinning," };
    let all = Suspects { threads, cpu_ns, threshold: 0.5, whose: whose.into() };
    let text =
        [Some(all), heaviest].into_iter().flatten().find_map(|suspects| explain(evidence, &suspects))?;
    Some(Finding { kind: FindingKind::KernelHeavy, text })
}

fn explain(evidence: &Evidence, suspects: &Suspects) -> Option<String> {
    let kernel_ns: u64 = suspects.threads.iter().filter_map(|thread| thread.kernel_ns).sum();
    let kernel_share =
        Some(kernel_ns as f64 / suspects.cpu_ns.max(1) as f64).filter(|&it| it > suspects.threshold)?;
    // The threads are in the order of their ids.
    let samples =
        cpu_samples(evidence, |id| suspects.threads.binary_search_by_key(&id, |it| it.thread).is_ok());
    let is_timed = evidence.behaviour.sees_kernel;
    let (entered, in_user_mode): (Vec<&CpuSample>, Vec<_>) =
        samples.iter().partition(|it| if is_timed { it.is_in_kernel } else { it.call.is_some() });
    let serving = serving_share(&entered);
    let is_ordinary = if is_timed {
        kernel_share * (1.0 - serving) <= suspects.threshold
    } else {
        serving >= SERVING_CALLS
    };
    if is_ordinary {
        return None;
    }
    let faults: u64 =
        suspects.threads.iter().filter_map(|it| evidence.behaviour.faults.get(&it.thread)).sum();
    let has_many_faults = faults as f64 * 1e9 >= MANY_FAULTS * kernel_ns as f64;
    let attribution = evidence.attribution();
    let causes: Vec<_> =
        entered.iter().map(|&sample| (cause(evidence, sample, has_many_faults), sample)).collect();
    let shares = shares(&attribution, &causes);
    let unsampled_faults = (has_many_faults && !is_timed).then(|| {
        let rate = faults as f64 * 1e9 / evidence.duration_ns().max(1) as f64;
        format!("it takes {rate:.0} page faults a second{}", faulting_place(&attribution, &in_user_mode))
    });
    let advice = advice(&causes, unsampled_faults.is_some());
    // A user who may not sample the kernel gets a sample at the end of a call, however long that took.
    let is_counted = !is_timed && evidence.sampling.sampler == Sampler::Perf;
    let of_what = match (is_timed, is_counted) {
        (true, _) => "of that",
        (false, true) => "its calls could not be timed, but by their number",
        (false, false) => "of the time in system calls",
    };
    let details: Vec<String> =
        unsampled_faults.into_iter().chain(shares.map(|it| format!("{of_what}, {it}"))).collect();
    let details = if details.is_empty() {
        ", and no sample shows what for".into()
    } else {
        format!(": {}", details.join("; "))
    };
    let remedy = if is_counted {
        " A few slow calls may take more: to time them, add --sampler ptrace, or run as root."
    } else {
        ""
    };
    let (percent, whose) = (percent(kernel_ns, suspects.cpu_ns), &suspects.whose);
    Some(format!("{percent} of the CPU time{whose} is spent in the kernel{details}. {advice}.{remedy}"))
}

/// The share of `samples` that fell in a server's ordinary traffic.
fn serving_share(samples: &[&CpuSample]) -> f64 {
    // `None` for a descriptor that has been closed since, as that of a brief connection is.
    let serves = |call: &NamedCall| match call.is_one_of(&[READING_CALLS, WRITING_CALLS]) {
        true if call.facts.is_tiny
            && ["read", "write", "recv", "recvfrom", "send", "sendto"].contains(&&*call.name) =>
        {
            Some(false)
        }
        true => call.facts.is_on_socket,
        false => Some(call.is_one_of(&[ACCEPTING_CALLS, MULTIPLEXING_CALLS])),
    };
    let verdicts = || samples.iter().filter_map(|sample| sample.call.as_ref()).map(serves);
    let is_server = verdicts().any(|verdict| verdict == Some(true));
    verdicts().filter(|verdict| verdict.unwrap_or(is_server)).count() as f64 / samples.len().max(1) as f64
}

/// Why `sample` is in the kernel.
fn cause<'a>(evidence: &Evidence, sample: &'a CpuSample, has_many_faults: bool) -> &'a str {
    if let Some(call) = &sample.call {
        return &call.name;
    }
    let (profile, stacks) = (evidence.profile, &evidence.sampling.stacks);
    let (kernel, user): (Vec<_>, Vec<_>) =
        stacks.steps(sample.stack).partition(|it| profile.is_in_kernel(it.function));
    let mut names = kernel.iter().rev().map(|frame| profile.functions[frame.function].name.as_str());
    if !names.clone().all(|name| name == KERNEL_MODULE) {
        let entry = names.find_map(|name| OTHER_ENTRIES.iter().find(|(part, _)| name.contains(part)));
        return entry.map_or("interrupts", |(_, cause)| cause);
    }
    match (user.is_empty(), has_many_faults) {
        (true, _) => "exec or exit",
        (false, true) => PAGE_FAULTS,
        (false, false) => "page faults or interrupts",
    }
}

/// The largest causes with their shares and who causes them, as a clause.
fn shares(attribution: &Attribution, causes: &[(&str, &CpuSample)]) -> Option<String> {
    let (whole, mut last_label) = (causes.len() as f64, None);
    let mut largest = ranked(causes.iter().map(|&(cause, _)| (cause, 1.0)));
    largest.retain(|&(_, count)| count >= LEAST_SHARE * whole);
    let parts = largest.iter().take(NAMED_CAUSES).map(|&(cause, count)| {
        let samples = || causes.iter().filter(|(other, _)| *other == cause).map(|&(_, sample)| sample);
        let caller = attribution.responsible(samples().map(|sample| (sample.stack, 1.0))).map(|it| it.label);
        let is_new = std::mem::replace(&mut last_label, caller.clone()) != caller;
        let from = caller.filter(|_| is_new).map_or(String::new(), |label| format!(" from {label}"));
        let fails = usual_result(samples().filter_map(|sample| sample.call.as_ref())).and_then(failure);
        let fails = fails.map_or(String::new(), |words| format!(" (which {words})"));
        format!("{} in {cause}{fails}{from}", share(count, whole))
    });
    listed(parts)
}

/// Where the faults seem to be taken, as a clause. The samples that end a fault heap up on the faulting instruction.
fn faulting_place(attribution: &Attribution, in_user_mode: &[&CpuSample]) -> String {
    let stacks = ranked(in_user_mode.iter().map(|sample| (sample.stack, 1.0)));
    let place = attribution.responsible(stacks.into_iter().take(1).filter(|&(_, count)| count >= 2.0));
    place.map_or(String::new(), |place| format!(", probably in {}", place.label))
}

fn advice(causes: &[(&str, &CpuSample)], has_unsampled_faults: bool) -> &'static str {
    if 10 * causes.iter().filter(|(cause, _)| LIFE_CYCLE_CALLS.contains(cause)).count() > causes.len() {
        return "Start fewer threads or processes";
    }
    let sampled = commonest(causes.iter().map(|&(cause, _)| (cause, 1))).map_or("", |(cause, _)| cause);
    let cause = if has_unsampled_faults { PAGE_FAULTS } else { sampled };
    match cause {
        PAGE_FAULTS | "mmap" | "munmap" | "madvise" | "brk" | "mremap" => {
            "Reuse memory instead of mapping it afresh"
        }
        "futex" => "Look for a contended lock, or for threads that wake each other for little work",
        "pread64" | "pwrite64" | "pread" | "pwrite" => TRANSFER_ADVICE,
        _ if [READING_CALLS, WRITING_CALLS].iter().any(|list| list.contains(&cause)) => TRANSFER_ADVICE,
        "" => "Look for many small system calls, page faults or contended locks",
        _ => "Make fewer of these calls, or keep their results",
    }
}
