//! What works on this machine, found by trying it, and the setting for each thing that does not.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};
use whycpu_linux::cgroup::Mounts;
use whycpu_linux::identity;
use whycpu_linux::launch::{Held, Launch};
use whycpu_linux::machine::{online_cpus, raise_file_limit};
use whycpu_linux::perf::{Attributes, Collector, Event, MAX_STACK_BYTES, OpenError, Scope, StackTimer, sys};
use whycpu_linux::process::Process;
use whycpu_linux::ptrace::{Pauser, explain_refusal, yama_scope};
use whycpu_symbols::{KernelNames, Registers};

const CAP_SYS_PTRACE: u64 = 1 << 19;
/// A service of this many threads should fit under the limit on files.
const THREADS_TO_FIT: u64 = 100;
const OWN_FILE: &str = "/proc/self/exe";
const OWN_THREAD: Scope = Scope::Thread { tid: 0, cpu: None };

/// A thread that has not stopped after this long never will.
const PATIENCE: Duration = Duration::from_secs(20);

const NO_PMU: &str = "this machine shows no PMU; for a VM, enable one in the hypervisor (`-cpu host,pmu=on` in \
    QEMU). Software events still count, and `whycpu exact` counts instructions";
const NOT_ROOT: &str = "it takes CAP_SYS_PTRACE: run as root, and in a container add `--cap-add SYS_PTRACE`";
const NO_TRANSLATOR: &str = "it needs x86-64; `exact --engine step` works here, far more slowly";
const HIDDEN_CGROUPS: &str = "the cgroups above this container's are hidden; run whycpu on the host, or in a \
    container with `--cgroupns=host --pid=host -v /sys/fs/cgroup:/sys/fs/cgroup:ro`";
const NO_SCHEDSTAT: &str = "this kernel or sandbox has no /proc/PID/schedstat, which takes CONFIG_SCHED_INFO";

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
    let status = own.as_ref().and_then(|own| own.status().ok());
    let may_trace_any = status.is_some_and(|status| status.capabilities & CAP_SYS_PTRACE != 0);
    let cpus = online_cpus().unwrap_or_default();
    let first_cpu = Scope::Cpu(cpus.first().copied().unwrap_or(0));
    let sampling = try_timer(false, OWN_THREAD);
    let deep_stacks = if sampling.is_some() { Some("they need perf events".into()) } else { buffers(&cpus) };
    // The values of `kernel.yama.ptrace_scope` from which on each is barred.
    let (launching, attaching) = if may_trace_any { (3, 3) } else { (2, 1) };
    let launching = tracing(launching);
    let has_schedstat = Path::new("/proc/self/schedstat").exists();
    let checks = [
        ("Sampling without stopping the target (inspect, watch, top)", sampling),
        ("Buffers for deep stacks", deep_stacks),
        ("Samples in the kernel", try_timer(true, OWN_THREAD)),
        ("Names of the kernel's functions", kernel_names()),
        ("Whole CPUs (very short threads, stat -a, serve)", try_timer(false, first_cpu)),
        ("Hardware counters (stat, pdump, serve)", hardware_counters()),
        ("Launching under ptrace (exact, trace)", launching.clone()),
        (
            "Attaching (exact, trace, the ptrace sampler, Python frames, gauges)",
            tracing(attaching).or_else(pausing),
        ),
        ("Other users' processes", unless(may_trace_any, NOT_ROOT)),
        ("Fixed addresses, for repeatable counts", fixed_addresses()),
        ("The translator (exact, trace)", translator(launching.is_none())),
        ("CPU limits", own.as_ref().map_or(Some("mount /proc".into()), cpu_limits)),
        ("Time spent waiting for a CPU", unless(has_schedstat, NO_SCHEDSTAT)),
        ("Files for many threads", open_files(cpus.len() as u64)),
    ];
    checks.into_iter().map(|(what, obstacle)| Check { what, obstacle }).collect()
}

fn unless(works: bool, obstacle: &str) -> Option<String> {
    (!works).then(|| obstacle.to_owned())
}

fn tracing(barring_scope: u32) -> Option<String> {
    let own = std::process::id();
    let by_yama = || (yama_scope()? >= barring_scope).then(|| ErrorKind::PermissionDenied.into());
    Pauser::probe(own).err().or_else(by_yama).map(|error| explain_refusal(own, &error))
}

/// Stops a child for a moment, as the ptrace sampler does, and sees it go on.
fn pausing() -> Option<String> {
    Pauser::prepare();
    let held = Held::spawn(&Launch { command: &[OWN_FILE.into()], fixed_addresses: false }).ok()?;
    let pid = held.pid();
    let pause = move || {
        let mut pauser = Pauser::default();
        if let Err(error) = pauser.request(pid) {
            return Some(error.to_string());
        }
        let has_registers = pauser.next(Instant::now() + PATIENCE).is_some_and(|it| it.registers.is_some());
        unless(
            has_registers && pauser.is_idle(),
            "this kernel or sandbox does not stop a thread and let it go",
        )
    };
    // A pauser's thread has no children.
    thread::Builder::new().spawn(pause).ok()?.join().ok()?
}

/// Has whycpu count a run of itself.
fn translator(can_launch: bool) -> Option<String> {
    if cfg!(not(target_arch = "x86_64")) || !can_launch {
        return Some(if can_launch { NO_TRANSLATOR } else { "it needs ptrace" }.into());
    }
    let run = |own: PathBuf| {
        let mut exact = Command::new(&own);
        exact.args(["exact", "-o", "-", "--"]).arg(&own).arg("--version");
        exact.output()
    };
    match std::env::current_exe().and_then(run) {
        Ok(output) if output.status.success() => None,
        Ok(output) => Some(format!("a trial failed: {}", String::from_utf8_lossy(&output.stderr).trim())),
        Err(error) => Some(format!("it could not be tried: {error}")),
    }
}

fn kernel_names() -> Option<String> {
    let obstacle = if !Path::new("/proc/kallsyms").exists() {
        "this kernel or sandbox has no /proc/kallsyms"
    } else if identity::user() == 0 {
        "/proc/kallsyms hides its addresses; give whycpu CAP_SYSLOG, with kernel.kptr_restrict below 2"
    } else {
        "/proc/kallsyms hides its addresses; run as root, or `sudo sysctl kernel.kptr_restrict=0 \
         kernel.perf_event_paranoid=1`"
    };
    unless(KernelNames::read().is_some(), obstacle)
}

fn timer(kernel: bool) -> StackTimer {
    StackTimer { period_ns: 2_000_000, registers: Registers::PERF_MASK, stack_bytes: MAX_STACK_BYTES, kernel }
}

fn open_idle(mut attributes: Attributes, scope: Scope) -> Result<Event, OpenError> {
    attributes.set_disabled(1);
    Event::open(&attributes, scope, None)
}

fn try_timer(kernel: bool, scope: Scope) -> Option<String> {
    open_idle(timer(kernel).attributes(), scope).err().map(|refusal| refusal.to_string())
}

fn buffers(cpus: &[u32]) -> Option<String> {
    match Collector::start(timer(false), cpus).map(|collector| collector.stack_bytes()) {
        Ok(MAX_STACK_BYTES..) => None,
        Ok(bytes) => Some(format!(
            "only {bytes} bytes of each stack fit; raise `ulimit -l` to 8192, or kernel.perf_event_mlock_kb"
        )),
        Err(refusal) => Some(refusal.to_string()),
    }
}

fn hardware_counters() -> Option<String> {
    let mut attributes = Attributes {
        type_: sys::PERF_TYPE_HARDWARE,
        config: sys::PERF_COUNT_HW_INSTRUCTIONS.into(),
        ..Attributes::default()
    };
    attributes.set_exclude_kernel(1);
    Some(match open_idle(attributes, OWN_THREAD).err()? {
        OpenError::Unsupported => NO_PMU.into(),
        refusal => refusal.to_string(),
    })
}

fn fixed_addresses() -> Option<String> {
    let is_off =
        fs::read_to_string("/proc/sys/kernel/randomize_va_space").is_ok_and(|level| level.trim() == "0");
    let is_under_seccomp =
        || Process::open(std::process::id()).and_then(|own| own.status()).is_ok_and(|status| status.seccomp);
    // The command is never released.
    match Held::spawn(&Launch { command: &[OWN_FILE.into()], fixed_addresses: true }) {
        Ok(held) if held.addresses_fixed() || is_off => None,
        Ok(_) if !is_under_seccomp() => Some("this kernel or sandbox cannot turn randomisation off".into()),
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
        Some(_) => Some(HIDDEN_CGROUPS.into()),
        None => Some("no cgroup file system with the cpu controller is mounted; mount /sys/fs/cgroup".into()),
    }
}

fn open_files(cpus: u64) -> Option<String> {
    let (limit, wanted) = (raise_file_limit(), THREADS_TO_FIT * cpus);
    (limit < wanted).then(|| {
        format!(
            "each thread takes {cpus} of at most {limit} files, so only busy ones may be sampled; \
             raise `ulimit -Hn` to {wanted} or more"
        )
    })
}
