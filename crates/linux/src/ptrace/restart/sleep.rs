//! Since when a thread has slept, which tells how much of its timeout is gone.

use crate::machine::monotonic_ns;
use crate::process::{Process, State};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

/// When a sleeping thread last ran, by the scheduler's clock of its CPU. Those clocks leave out stolen time, and so
/// differ from each other.
#[derive(Clone, Copy, Debug)]
pub struct Sleep {
    cpu: u32,
    since_ns: u64,
}

impl Sleep {
    /// Call this before the thread is stopped, which makes it run. `None` if it does not sleep, or in a call that no
    /// stop can change.
    pub fn of(process: &Process, tid: u32) -> Option<Self> {
        let call = process
            .read_thread(tid, "syscall")
            .ok()
            .map(|call| call.split(' ').next().and_then(|number| number.parse().ok()));
        let is_safe = |number: i64| {
            number < 0 || [libc::SYS_futex, libc::SYS_clock_nanosleep, libc::SYS_wait4].contains(&number)
        };
        if call.is_some_and(|number| number.is_none_or(is_safe)) {
            None
        } else {
            Self::last_run(process, tid)
        }
    }

    fn last_run(process: &Process, tid: u32) -> Option<Self> {
        let stat = process.thread_stat(tid).ok().filter(|stat| stat.state != State::Running)?;
        Some(Self { cpu: stat.cpu, since_ns: last_run_ns(&process.read_thread(tid, "sched").ok()?)? })
    }

    /// When it began, by [`monotonic_ns`]. Thread `tid` has just stopped.
    pub fn began_ns(self, tid: u32) -> Option<u64> {
        let now_ns = clock_of(self.cpu).or_else(|| {
            let stopped = Self::last_run(&Process::open(tid).ok()?, tid)?;
            (stopped.cpu == self.cpu).then_some(stopped.since_ns)
        })?;
        monotonic_ns().checked_sub(now_ns.checked_sub(self.since_ns)?)
    }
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
