//! What the machine as a whole, and whycpu itself, have used.

use crate::keyed::keyed;
use crate::process::tick_ns;
use nix::time::{ClockId, clock_gettime};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::time::Duration;

/// The time of all CPUs together, since boot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MachineTimes {
    /// Spent running anything.
    pub busy_ns: u64,
    /// Wanted, but given by the hypervisor to someone else.
    pub stolen_ns: u64,
}

impl MachineTimes {
    /// Reads the first line of `/proc/stat`.
    pub fn read() -> Option<Self> {
        let line = BufReader::new(File::open("/proc/stat").ok()?).lines().next()?.ok()?;
        let ticks: Vec<u64> = line.split_ascii_whitespace().filter_map(|field| field.parse().ok()).collect();
        let &[user, nice, system, idle, _iowait, irq, softirq, steal, ..] = ticks.as_slice() else {
            return None;
        };
        // gVisor shows zeros.
        (user + system + idle > 0).then(|| Self {
            busy_ns: (user + nice + system + irq + softirq) * tick_ns(),
            stolen_ns: steal * tick_ns(),
        })
    }
}

/// The id that was last given to a process or a thread.
pub fn newest_pid() -> Option<u32> {
    let line = BufReader::new(File::open("/proc/loadavg").ok()?).lines().next()?.ok()?;
    line.rsplit(' ').next()?.parse().ok().filter(|&pid| pid != 0)
}

/// The clock of [`crate::process::Stat::started_ns`].
pub fn since_boot_ns() -> u64 {
    clock_ns(ClockId::CLOCK_BOOTTIME).unwrap_or(0)
}

/// The CPU time of the process that has `pid` now, in one system call.
pub fn cpu_ns(pid: u32) -> Option<u64> {
    // The kernel's encoding of a process's scheduler clock. `clock_getcpuclockid` would cost a second call.
    clock_ns(ClockId::from_raw(!pid.cast_signed() << 3 | 2))
}

/// The CPU time of the calling thread.
pub fn own_thread_ns() -> u64 {
    clock_ns(ClockId::CLOCK_THREAD_CPUTIME_ID).unwrap_or(0)
}

fn clock_ns(clock: ClockId) -> Option<u64> {
    Some(Duration::from(clock_gettime(clock).ok()?).as_nanos() as u64)
}

/// The most memory that whycpu has held in RAM.
pub fn own_peak_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    Some(keyed(&status, "VmHWM:")? << 10)
}

/// How many files whycpu has open.
pub fn own_open_files() -> u64 {
    fs::read_dir("/proc/self/fd").map_or(0, |entries| entries.count() as u64)
}
