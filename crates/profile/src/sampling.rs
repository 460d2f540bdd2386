//! What sampling learns beside the calling contexts.

use crate::{Context, Costs, Id, Stack, Table, Thread};
use serde::{Deserialize, Serialize};

/// The name of the function at the root of each stack that could not be followed to its real root.
pub const CUT_STACK: &str = "[cut]";
/// The name of the module that holds the kernel's functions.
pub const KERNEL_MODULE: &str = "[kernel]";

/// The facts of an `inspect` or `watch` run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sampling {
    /// Samples for each second that a thread spends on a CPU.
    pub rate_hz: u32,
    /// Every sample, in order of time.
    #[serde(skip)]
    pub samples: Vec<Sample>,
    /// Their stacks.
    #[serde(skip)]
    pub stacks: Table<Stack>,
    /// Samples that were taken but never reached whycpu.
    pub lost_samples: Option<u64>,
    /// Samples that were unwound to their thread's root.
    pub complete_stacks: u64,
    /// What each thread did.
    pub threads: Vec<ThreadActivity>,
    /// The length of one step in the series over time.
    pub step_ns: u64,
    /// For each step, the share of it that a CPU quota throttled. Empty where unknown.
    pub throttled: Vec<f32>,
    /// Where the samples came from.
    pub sampler: Sampler,
    /// How many CPUs the machine has.
    pub machine_cpus: Option<u32>,
    /// The tightest quota that covers the target, in CPUs.
    pub quota_cpus: Option<f64>,
    /// The CPU time of the whole target. It includes threads that came and went unseen.
    pub cpu_ns: Option<u64>,
    /// The values that the program published.
    pub gauges: Vec<Gauge>,
    /// When `watch` found its condition met.
    pub triggered_ns: Option<u64>,
    /// What the measurement cost.
    pub overhead: Option<Overhead>,
}

/// A way to look at a running process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sampler {
    /// The kernel copies stacks on a timer, and no thread stops.
    #[default]
    Perf,
    /// whycpu stops a running thread for each sample.
    Ptrace,
    /// No samples: only times and states, from /proc.
    Proc,
}

/// One look at a running thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sample {
    /// When it was taken.
    pub time_us: u64,
    /// The thread and the functions on its stack.
    pub context: Id<Context>,
    /// The same functions with their positions. Version 1 of the capture did not keep those.
    pub stack: Option<Id<Stack>>,
    /// What it stands for.
    pub weight: Costs,
}

impl Sample {
    /// A sample that weighs 1, and of whose stack only the functions are known.
    pub fn in_context(time_us: u64, context: Id<Context>) -> Self {
        Self { time_us, context, stack: None, weight: 1.into() }
    }
}

/// One thread's use of the CPU.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ThreadActivity {
    /// The thread.
    pub thread: Id<Thread>,
    /// The function that the program gave to its thread API, else `module+0xOFFSET`.
    pub entry: Option<String>,
    /// When it was first seen.
    pub first_seen_ns: u64,
    /// When it was last seen.
    pub last_seen_ns: u64,
    /// Its time in user mode during the measurement.
    pub user_ns: Option<u64>,
    /// Its time in the kernel during the measurement.
    pub kernel_ns: Option<u64>,
    /// Where `entry` lies, as `module+0xOFFSET`.
    pub entry_address: Option<String>,
    /// Its time ready to run but waiting for a CPU.
    pub waiting_ns: Option<u64>,
    /// Its state when last seen.
    pub state: Option<ThreadState>,
    /// What it was blocked in when last seen blocked, such as `pthread_cond_wait from take_job`.
    pub waits_in: Option<String>,
    /// Its CPU use over time, in order. Steps in which it used none are left out.
    pub usage: Vec<StepUsage>,
    /// The share of the steps at whose end it held Python's GIL. `None` in a process that has none.
    pub gil_share: Option<f32>,
}

impl ThreadActivity {
    /// A thread of which nothing is known yet.
    pub fn new(thread: Id<Thread>) -> Self {
        Self {
            thread,
            entry: None,
            first_seen_ns: 0,
            last_seen_ns: 0,
            user_ns: None,
            kernel_ns: None,
            entry_address: None,
            waiting_ns: None,
            state: None,
            waits_in: None,
            usage: Vec::new(),
            gil_share: None,
        }
    }

    /// Whether it was born and ended within the measurement.
    pub fn is_passing(&self) -> bool {
        self.first_seen_ns > 0 && self.state == Some(ThreadState::Ended)
    }

    /// Its time on a CPU.
    pub fn cpu_ns(&self) -> Option<u64> {
        Some(self.user_ns?.saturating_add(self.kernel_ns?))
    }
}

/// What the scheduler is doing with a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ThreadState {
    /// On a CPU, or waiting for one.
    Running,
    /// Blocked until an event or a signal.
    Sleeping,
    /// Blocked past the reach of signals, usually on a disk.
    Uninterruptible,
    /// Stopped by a signal or a debugger.
    Stopped,
    /// It has exited.
    Ended,
}

/// A thread's CPU time within one step of [`Sampling::step_ns`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "[u32; 3]")]
pub struct StepUsage {
    /// The step, from 0.
    pub step: u32,
    /// Time in user mode.
    pub user_us: u32,
    /// Time in the kernel.
    pub kernel_us: u32,
}

/// A capture has a great many, so it stores their fields with no names.
impl From<StepUsage> for [u32; 3] {
    fn from(usage: StepUsage) -> Self {
        [usage.step, usage.user_us, usage.kernel_us]
    }
}

/// A named value that a program published, such as the depth of a queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gauge {
    /// The process that published it.
    pub pid: u32,
    /// Its name.
    pub name: String,
    /// Its value at the end of each step, where it had one.
    pub values: Vec<Option<f64>>,
}

/// What whycpu itself used while it sampled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overhead {
    /// Its CPU time.
    pub cpu_ns: u64,
    /// Its peak memory.
    pub memory_bytes: u64,
    /// Whether it ran under the target's quota, and so spent that.
    pub shares_quota: bool,
    /// How long it kept threads stopped, summed over threads.
    pub paused_ns: u64,
    /// The longest single stop.
    pub longest_pause_ns: u64,
}
