//! CPU times and scheduling state: the `stat` and `schedstat` files.

use super::{Process, malformed};
use nix::time::{ClockId, clock_gettime};
use nix::unistd::{Pid, SysconfVar, sysconf};
use std::io;
use std::ops::Range;
use std::sync::LazyLock;
use std::time::Duration;

const PF_KTHREAD: u64 = 0x0020_0000;
const PF_IO_WORKER: u64 = 0x10;
const PF_USER_WORKER: u64 = 0x4000;

/// The unit of the times in [`Stat`], usually 10 ms.
pub fn tick_ns() -> u64 {
    static TICK: LazyLock<u64> =
        LazyLock::new(|| 1_000_000_000 / sysconf(SysconfVar::CLK_TCK).ok().flatten().unwrap_or(100) as u64);
    *TICK
}

/// What the scheduler is doing with a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// On a CPU, or waiting for one.
    Running,
    /// Blocked until an event or a signal.
    Sleeping,
    /// Blocked past the reach of signals, usually on a disk.
    Uninterruptible,
    /// Stopped by a signal.
    Stopped,
    /// Stopped by a tracer.
    Traced,
    /// Exited, and not yet waited for.
    Zombie,
}

/// The `stat` file of a process or a thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stat {
    /// The thread's name; for a process, its main thread's.
    pub name: String,
    /// The thread's state; for a process, its main thread's.
    pub state: State,
    /// The parent process.
    pub parent: u32,
    /// Whether it belongs to the kernel.
    pub kernel_thread: bool,
    /// Whether the kernel has started it in a process, as for io_uring or vhost. It runs none of that one's code.
    pub kernel_worker: bool,
    /// The CPU that it last ran on.
    pub cpu: u32,
    /// Time in user mode. A process's includes its threads that have ended.
    pub user_ns: u64,
    /// Time in the kernel, likewise.
    pub kernel_ns: u64,
    /// Time in user mode of the children that it has waited for.
    pub children_user_ns: u64,
    /// Time in the kernel of the children that it has waited for.
    pub children_kernel_ns: u64,
    /// Its page faults, minor and major.
    pub faults: u64,
    /// Its nice value.
    pub nice: i32,
    /// How many threads the process has.
    pub threads: u32,
    /// When it started, since boot.
    pub started_ns: u64,
    /// Pages of memory in RAM.
    pub resident_pages: u64,
    /// The main thread's stack pointer at its first instruction; 0 without the right to see it.
    pub stack_start: u64,
    /// Its scheduling policy, a `libc::SCHED_*` value.
    pub policy: i32,
    /// Where its command line lies; empty without the right to see it.
    pub arguments: Range<u64>,
}

impl Stat {
    /// Parses the text of a `stat` file.
    pub fn parse(text: &str) -> Option<Self> {
        // The name may hold spaces and brackets of its own.
        let (name, rest) = text.split_once('(')?.1.rsplit_once(") ")?;
        let mut fields = [""; 50];
        fields[3..].iter_mut().zip(rest.split(' ')).for_each(|(slot, field)| *slot = field);
        // Fields go by their numbers in proc_pid_stat(5).
        let number = |field: usize| fields[field].parse::<u64>().ok();
        let time = |field: usize| number(field)?.checked_mul(tick_ns());
        Some(Self {
            name: name.to_owned(),
            state: match fields[3] {
                "R" => State::Running,
                "D" => State::Uninterruptible,
                "T" => State::Stopped,
                "t" => State::Traced,
                "Z" | "X" => State::Zombie,
                _ => State::Sleeping,
            },
            parent: fields[4].parse().ok()?,
            kernel_thread: number(9)? & PF_KTHREAD != 0,
            kernel_worker: number(9)? & (PF_IO_WORKER | PF_USER_WORKER) != 0,
            cpu: fields[39].parse().unwrap_or(0),
            user_ns: time(14)?,
            kernel_ns: time(15)?,
            children_user_ns: time(16)?,
            children_kernel_ns: time(17)?,
            faults: number(10)?.saturating_add(number(12)?),
            nice: fields[19].parse().ok()?,
            threads: fields[20].parse().ok()?,
            started_ns: time(22)?,
            resident_pages: number(24)?,
            stack_start: number(28)?,
            policy: fields[41].parse().ok()?,
            arguments: number(48).unwrap_or(0)..number(49).unwrap_or(0),
        })
    }

    /// For a process: whether all its threads have exited.
    pub fn has_exited(&self) -> bool {
        self.state == State::Zombie && self.threads <= 1
    }
}

/// The `schedstat` file of a thread, which is exact where [`Stat`] counts ticks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SchedStat {
    /// Time on a CPU.
    pub running_ns: u64,
    /// Time spent ready to run but waiting for a CPU.
    pub waiting_ns: u64,
    /// How often it was put on a CPU.
    pub slices: u64,
}

impl Process {
    /// The `stat` file of the whole process.
    pub fn stat(&self) -> io::Result<Stat> {
        Stat::parse(&self.read("stat")?).ok_or_else(|| malformed("stat"))
    }

    /// The `stat` file of one thread.
    pub fn thread_stat(&self, tid: u32) -> io::Result<Stat> {
        self.parse_line(tid, "stat", Stat::parse)
    }

    /// The `schedstat` file of one thread. Kernels built without `CONFIG_SCHED_INFO` have none.
    pub fn thread_schedstat(&self, tid: u32) -> io::Result<SchedStat> {
        self.parse_line(tid, "schedstat", |text| {
            let mut numbers = text.split_ascii_whitespace().map_while(|field| field.parse().ok());
            Some(SchedStat {
                running_ns: numbers.next()?,
                waiting_ns: numbers.next()?,
                slices: numbers.next()?,
            })
        })
    }

    /// The CPU time of one thread, as exactly as the kernel keeps it.
    pub fn thread_cpu_ns(&self, tid: u32) -> Option<u64> {
        let exact = self.thread_schedstat(tid).ok().filter(|exact| exact.slices > 0);
        let by_ticks = || self.thread_stat(tid).ok().map(|stat| stat.user_ns + stat.kernel_ns);
        exact.map(|exact| exact.running_ns).or_else(by_ticks)
    }

    /// The CPU time of all its threads, past and present, in nanoseconds. Far cheaper than [`Self::stat`].
    pub fn cpu_ns(&self) -> io::Result<u64> {
        let time = clock_gettime(ClockId::pid_cpu_clock_id(Pid::from_raw(self.pid as i32))?)?;
        // The clock goes by number: make sure that the number was still ours.
        nix::sys::stat::fstatat(&self.folder, "stat", nix::fcntl::AtFlags::empty())?;
        Ok(Duration::from(time).as_nanos() as u64)
    }
}
