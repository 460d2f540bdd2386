//! What sampling learns beside the calling contexts.

use crate::{Context, Id, Thread};
use serde::{Deserialize, Serialize};

/// The facts of an `inspect` or `watch` run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sampling {
    /// Samples for each second that a thread spends on a CPU.
    pub rate_hz: u32,
    /// Every sample, in order of time.
    pub samples: Vec<Sample>,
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
}

/// One look at a running thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sample {
    /// When it was taken.
    pub time_us: u64,
    /// The thread and its stack.
    pub context: Id<Context>,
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
}
