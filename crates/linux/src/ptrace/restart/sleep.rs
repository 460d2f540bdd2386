//! The call that a thread sleeps in and since when, which tells how much of its timeout is gone.

use crate::machine::monotonic_ns;
use crate::process::{Process, State};
use crate::ptrace::SystemCall;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

/// What /proc shows of a sleeping thread.
#[derive(Clone, Copy, Debug)]
pub struct Sleep {
    /// Its call, and the address that follows that.
    #[cfg_attr(target_arch = "x86_64", allow(dead_code, reason = "its registers tell as much"))]
    pub(super) call: Option<(SystemCall, u64)>,
    last_run: Option<LastRun>,
}

/// When a thread last ran, by the scheduler's clock of its CPU. Those clocks leave out stolen time, and so differ.
#[derive(Clone, Copy, Debug)]
struct LastRun {
    cpu: u32,
    ns: u64,
}

impl Sleep {
    /// Call this before the thread is stopped, which makes it run. `None` if it does not sleep in a call, or in one
    /// that the kernel repeats rightly by itself, which it cannot count on if it `is_sandboxed`.
    pub fn of(process: &Process, tid: u32, is_sandboxed: bool) -> Option<Self> {
        let call = match process.read_thread(tid, "syscall") {
            Ok(text) => Some(parse_call(&text)?),
            Err(_) => None,
        };
        let is_safe = |(call, _): (SystemCall, u64)| {
            [libc::SYS_futex, libc::SYS_clock_nanosleep].contains(&call.number)
        };
        (is_sandboxed || !call.is_some_and(is_safe))
            .then(|| Self { call, last_run: LastRun::of(process, tid) })
    }

    /// When it began, by [`monotonic_ns`]. Thread `tid` has just stopped.
    pub fn began_ns(self, tid: u32) -> Option<u64> {
        let LastRun { cpu, ns } = self.last_run?;
        let now_ns = clock_of(cpu).or_else(|| {
            LastRun::of(&Process::open(tid).ok()?, tid)
                .filter(|stopped| stopped.cpu == cpu)
                .map(|stopped| stopped.ns)
        })?;
        monotonic_ns().checked_sub(now_ns.checked_sub(ns)?)
    }
}

impl LastRun {
    fn of(process: &Process, tid: u32) -> Option<Self> {
        let stat = process.thread_stat(tid).ok().filter(|stat| stat.state != State::Running)?;
        Some(Self { cpu: stat.cpu, ns: last_run_ns(&process.read_thread(tid, "sched").ok()?)? })
    }
}

/// Reads the number, the six arguments, the stack pointer and the address.
fn parse_call(text: &str) -> Option<(SystemCall, u64)> {
    let (number, rest) = text.trim().split_once(" 0x")?;
    let words: Vec<u64> = rest.split(" 0x").map_while(|word| u64::from_str_radix(word, 16).ok()).collect();
    let [a, b, c, d, e, f, _, end] = words[..] else { return None };
    Some((SystemCall { number: number.parse().ok()?, arguments: [a, b, c, d, e, f] }, end))
}

fn last_run_ns(sched: &str) -> Option<u64> {
    // The first line has the thread's name, which may hold anything.
    let line = sched.lines().rfind(|line| line.starts_with("se.exec_start"))?;
    let (milliseconds, rest) = line.split_once(':')?.1.trim().split_once('.')?;
    let ns = milliseconds.parse::<u64>().ok()?.checked_mul(1_000_000)?.checked_add(rest.parse().ok()?)?;
    // A move to another CPU clears it.
    Some(ns).filter(|&ns| ns != 0)
}

/// Reads that clock by running on `cpu` for a moment.
fn clock_of(cpu: u32) -> Option<u64> {
    let (own, mut only) = (Pid::from_raw(0), CpuSet::new());
    let allowed = sched_getaffinity(own).ok()?;
    only.set(cpu as usize).and_then(|()| sched_setaffinity(own, &only)).ok()?;
    // Asking for a thread's CPU time brings the scheduler's books up to date.
    let _ = nix::time::clock_gettime(nix::time::ClockId::CLOCK_THREAD_CPUTIME_ID);
    let sched = std::fs::read_to_string("/proc/thread-self/sched");
    let _ = sched_setaffinity(own, &allowed);
    last_run_ns(&sched.ok()?)
}
