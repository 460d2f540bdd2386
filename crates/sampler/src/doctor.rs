//! What works on this machine, found by trying it, and the setting for each thing that does not.

use std::fs;
use std::path::Path;
use whycpu_linux::cgroup::Mounts;
use whycpu_linux::launch::{Held, Launch};
use whycpu_linux::machine::{online_cpus, raise_file_limit};
use whycpu_linux::perf::{Attributes, Collector, Event, MAX_STACK_BYTES, OpenError, Scope, StackTimer, sys};
use whycpu_linux::process::Process;
use whycpu_linux::ptrace::{Pauser, yama_scope};
use whycpu_symbols::{KernelNames, Registers};

const CAP_SYS_PTRACE: u64 = 1 << 19;
/// A service of this many threads should fit under the limit on files.
const THREADS_TO_FIT: u64 = 100;

/// One ability of whycpu.
#[derive(Clone, Debug)]
pub struct Check {
    /// The ability.
    pub what: &'static str,
    /// What is in its way, and what to do. `None` if it works.
    pub obstacle: Option<String>,
}

/// Tries each ability on whycpu itself.
pub fn examine() -> Vec<Check> {
    let own = Process::open(std::process::id()).ok();
    let may_trace_any = own
        .as_ref()
        .and_then(|own| own.status().ok())
        .is_some_and(|status| status.capabilities & CAP_SYS_PTRACE != 0);
    let cpus = online_cpus().unwrap_or_default();
    let thread = Scope::Thread { tid: 0, cpu: None };
    let sampling = try_event(timer(false).attributes(), thread);
    let tracing = Pauser::probe(std::process::id())
        .err()
        .map(|error| whycpu_linux::ptrace::explain_refusal(std::process::id(), &error));
    let by_yama = || {
        let is_barred = yama_scope().is_some_and(|scope| scope >= if may_trace_any { 3 } else { 1 });
        is_barred.then(|| {
            whycpu_linux::ptrace::explain_refusal(
                std::process::id(),
                &std::io::ErrorKind::PermissionDenied.into(),
            )
        })
    };
    let unless = |works: bool, obstacle: &str| (!works).then(|| obstacle.to_owned());
    let checks = [
        ("Sampling without stopping the target (inspect, watch, top)", sampling.clone()),
        (
            "Buffers for deep stacks",
            sampling.map_or_else(|| buffers(&cpus), |_| Some("they need perf events".into())),
        ),
        ("Samples in the kernel", try_event(timer(true).attributes(), thread)),
        (
            "Names of the kernel's functions",
            unless(
                KernelNames::read().is_some(),
                "/proc/kallsyms hides its addresses; run as root, or `sudo sysctl kernel.kptr_restrict=0 kernel.perf_event_paranoid=1`",
            ),
        ),
        (
            "Whole CPUs (very short threads, stat -a, serve)",
            try_event(timer(false).attributes(), Scope::Cpu(cpus.first().copied().unwrap_or(0))),
        ),
        ("Hardware counters (stat, pdump, serve)", hardware_counters(thread)),
        (
            "Launching under ptrace (exact, trace)",
            tracing.clone().or_else(|| yama_scope().filter(|&scope| scope >= 2).and_then(|_| by_yama())),
        ),
        ("Attaching (exact, trace, the ptrace sampler, Python frames, gauges)", tracing.or_else(by_yama)),
        (
            "Other users' processes",
            unless(may_trace_any, "run as root, and in a container add `--cap-add SYS_PTRACE`"),
        ),
        ("Fixed addresses, for repeatable counts", fixed_addresses()),
        (
            "The translator (exact, trace)",
            unless(
                cfg!(target_arch = "x86_64"),
                "it needs x86-64; `exact --engine step` works here, far more slowly",
            ),
        ),
        ("CPU limits", own.as_ref().map_or(Some("mount /proc".into()), cpu_limits)),
        (
            "Time spent waiting for a CPU",
            unless(
                Path::new("/proc/self/schedstat").exists(),
                "the kernel was built without CONFIG_SCHED_INFO",
            ),
        ),
        ("Files for many threads", open_files(cpus.len() as u64)),
    ];
    checks.into_iter().map(|(what, obstacle)| Check { what, obstacle }).collect()
}

fn timer(kernel: bool) -> StackTimer {
    StackTimer { period_ns: 2_000_000, registers: Registers::PERF_MASK, stack_bytes: MAX_STACK_BYTES, kernel }
}

fn open_idle(mut attributes: Attributes, scope: Scope) -> Result<Event, OpenError> {
    attributes.set_disabled(1);
    Event::open(&attributes, scope, None)
}

fn try_event(attributes: Attributes, scope: Scope) -> Option<String> {
    open_idle(attributes, scope).err().map(|refusal| refusal.to_string())
}

fn buffers(cpus: &[u32]) -> Option<String> {
    match Collector::start(timer(false), cpus).map(|collector| collector.stack_bytes()) {
        Ok(16_384..) => None,
        Ok(bytes) => Some(format!(
            "only {bytes} bytes of each stack fit; raise `ulimit -l` to 8192, or kernel.perf_event_mlock_kb"
        )),
        Err(refusal) => Some(refusal.to_string()),
    }
}

fn hardware_counters(thread: Scope) -> Option<String> {
    let mut attributes = Attributes {
        type_: sys::PERF_TYPE_HARDWARE,
        config: sys::PERF_COUNT_HW_INSTRUCTIONS.into(),
        ..Attributes::default()
    };
    attributes.set_exclude_kernel(1);
    Some(match open_idle(attributes, thread).err()? {
        OpenError::Unsupported => "this machine shows no PMU; for a VM, enable one in the hypervisor (`-cpu host,pmu=on` in QEMU). Software events still count, and `whycpu exact` counts instructions".into(),
        refusal => refusal.to_string(),
    })
}

fn fixed_addresses() -> Option<String> {
    let is_off =
        fs::read_to_string("/proc/sys/kernel/randomize_va_space").is_ok_and(|level| level.trim() == "0");
    // The command is never released.
    match Held::spawn(&Launch { command: &["/proc/self/exe".into()], fixed_addresses: true }) {
        Ok(held) if held.addresses_fixed() || is_off => None,
        Ok(_) => Some(
            "a seccomp filter refuses personality(); in a container add `--security-opt seccomp=unconfined`"
                .into(),
        ),
        Err(error) => Some(error.to_string()),
    }
}

fn cpu_limits(own: &Process) -> Option<String> {
    match Mounts::read().of_thread(own, own.pid(), "cpu").and_then(|group| group.lineage().last()) {
        Some(top) if top.is_machine_root() => None,
        Some(_) => Some("the cgroups above this container's are hidden; run whycpu on the host, or in a container with `--cgroupns=host --pid=host -v /sys/fs/cgroup:/sys/fs/cgroup:ro`".into()),
        None => Some("no cgroup file system with the cpu controller is mounted; mount /sys/fs/cgroup".into()),
    }
}

fn open_files(cpus: u64) -> Option<String> {
    let (limit, wanted) = (raise_file_limit(), THREADS_TO_FIT * cpus);
    (limit < wanted).then(|| format!("each thread takes {cpus} of at most {limit} files, so only busy ones may be sampled; raise `ulimit -Hn` to {wanted} or more"))
}
