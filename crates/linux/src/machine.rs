//! Facts about this machine, its clocks, and whycpu's own allowances on it.
#![allow(unsafe_code)]

pub use whycpu_os::clock::monotonic_ns;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::{SysconfVar, sysconf};
use std::num::NonZeroU64;
use std::time::SystemTime;
use std::{fs, io};
use whycpu_profile::{Kind, Run};

/// Above any kernel's `NR_CPUS`.
const MAX_CPU: u32 = 1 << 16;

/// A run on this machine that starts now.
pub fn start_run(kind: Kind, target: String) -> Run {
    Run {
        kind,
        target,
        host: crate::identity::host_name(),
        architecture: std::env::consts::ARCH.to_owned(),
        started_unix_ns: SystemTime::UNIX_EPOCH.elapsed().ok().map(|since| since.as_nanos() as u64),
        ..Run::default()
    }
}

/// The features of this processor by which libraries commonly choose their code.
#[cfg(target_arch = "x86_64")]
pub fn cpu_features() -> String {
    macro_rules! present {
        ($($name:tt)*) => { [$(is_x86_feature_detected!($name).then_some($name)),*] };
    }
    let features = present!(
        "ssse3" "sse4.1" "sse4.2" "popcnt" "aes" "pclmulqdq" "sha" "adx" "bmi2" "fma" "movbe" "ermsb" "rtm" "gfni"
        "avx" "avx2" "avx512f" "avx512bw" "avx512vl" "avx512vbmi2" "vaes"
    );
    features.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

/// The features of this processor, as the kernel tells them to programs.
#[cfg(not(target_arch = "x86_64"))]
pub fn cpu_features() -> String {
    // SAFETY: getauxval only reads the vector that the kernel gave us.
    let [first, second] = [libc::AT_HWCAP, libc::AT_HWCAP2].map(|key| unsafe { libc::getauxval(key) });
    format!("{first:#x} {second:#x}")
}

/// The processor's constant-rate time stamp, which needs no PMU.
pub fn ticks() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    unsafe {
        std::arch::x86_64::_rdtsc()
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: Linux lets user mode read this register, and the read touches no memory.
    unsafe {
        let ticks;
        std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack));
        ticks
    }
}

/// Runs a loop of two instructions `rounds` times, for checking a counter against.
pub fn run_known_loop(rounds: NonZeroU64) {
    // SAFETY: the loop changes only its own register and the flags, and ends because `rounds` is above 0.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("2: dec {0}", "jnz 2b", inout(reg) rounds.get() => _, options(nomem, nostack));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("2: subs {0}, {0}, 1", "b.ne 2b", inout(reg) rounds.get() => _, options(nomem, nostack));
    }
}

/// Gives whycpu the highest priority of an ordinary process, if it has the right to.
pub fn raise_priority() {
    // SAFETY: the call takes no pointers.
    unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, -20) };
}

/// The name of this architecture's system call with `number`.
pub fn system_call_name(number: i64) -> String {
    let known = usize::try_from(number).ok().and_then(syscalls::Sysno::new);
    known.map_or_else(|| format!("syscall {number}"), |call| call.name().to_owned())
}

/// The name of an error's number, such as `EAGAIN`.
pub fn error_name(number: i32) -> String {
    match nix::errno::Errno::from_raw(number) {
        nix::errno::Errno::UnknownErrno => format!("error {number}"),
        known => format!("{known:?}"),
    }
}

/// Has the timers of the calling thread fire when they are due, and not up to 50 µs later along with others.
pub fn forgo_timer_slack() {
    let _ = nix::sys::prctl::set_timerslack(1);
}

/// The size of a page of memory.
pub(crate) fn page_bytes() -> usize {
    sysconf(SysconfVar::PAGE_SIZE).ok().flatten().unwrap_or(4096) as usize
}

/// The CPU that the calling thread is on.
pub fn current_cpu() -> Option<u32> {
    nix::sched::sched_getcpu().ok().map(|cpu| cpu as u32)
}

/// The CPUs that are online now.
///
/// # Errors
/// Neither sysfs nor /proc is mounted.
pub fn online_cpus() -> io::Result<Vec<u32>> {
    let listed = fs::read_to_string("/sys/devices/system/cpu/online").ok();
    if let Some(cpus) = listed.and_then(|list| parse_cpu_list(&list)) {
        return Ok(cpus);
    }
    let stat = fs::read_to_string("/proc/stat")?;
    Ok(stat.lines().filter_map(|line| line.strip_prefix("cpu")?.split(' ').next()?.parse().ok()).collect())
}

/// The numbers in a list such as `0-3,8`.
pub fn parse_cpu_list(list: &str) -> Option<Vec<u32>> {
    let mut cpus = Vec::new();
    for part in list.split(',').map(str::trim).filter(|part| !part.is_empty()) {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let last = last.parse().ok().filter(|&last| last < MAX_CPU)?;
        cpus.extend(first.parse::<u32>().ok().filter(|&first| first <= last)?..=last);
    }
    Some(cpus)
}

/// Raises the limit on open files as far as allowed, and returns it. A launched command keeps the old one.
pub fn raise_file_limit() -> u64 {
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else { return u64::MAX };
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard).map_or(soft, |()| hard)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_lists_parse() {
        assert_eq!(parse_cpu_list("0-2,8\n"), Some(vec![0, 1, 2, 8]));
        assert_eq!(parse_cpu_list("\n"), Some(vec![]));
        for wrong in ["3-1", "x", "0-4000000000"] {
            assert_eq!(parse_cpu_list(wrong), None);
        }
    }
}
