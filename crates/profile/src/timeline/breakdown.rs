//! Where the time of a slow call went: to callees, system calls, page faults and time off the CPU.

use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The parts of one call or region. It names them itself, so that it holds under any filter, and needs no events.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Breakdown {
    /// The thread's id in the system.
    pub tid: u32,
    /// When it began.
    pub start: u64,
    /// When it ended.
    pub end: u64,
    /// The function, unless it is a region.
    pub function: Option<String>,
    /// The function that called it, where known.
    pub caller: Option<String>,
    /// The median time of the function's calls.
    pub median: Option<u64>,
    /// Its arguments, if they were recorded.
    pub arguments: Option<String>,
    /// Its result, if that was.
    pub result: Option<String>,
    /// Each part is followed by its own parts, the longest first.
    pub parts: Vec<TimePart>,
}

/// All the time that went to one thing, along one call path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimePart {
    /// How many parts it lies within.
    pub level: u32,
    /// What it is.
    pub kind: TimePartKind,
    /// The function, the system call, or why the thread was off the CPU.
    pub name: String,
    /// How often it happened.
    pub count: u64,
    /// Its time, less whycpu's pauses.
    pub time: u64,
    /// The median time of the function's calls, if this is one call.
    pub median: Option<u64>,
    /// From its first start to its last end.
    pub during: Range<u64>,
}

/// What a [`TimePart`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TimePartKind {
    /// Calls of a function.
    Call,
    /// The middle of a long chain of calls, each of which has all the time of the one before.
    Chain,
    /// System calls.
    SystemCall,
    /// The kernel's work on page faults.
    PageFaults,
    /// Time off the CPU.
    OffCpu,
    /// The instructions of the function itself.
    OwnCode,
    /// Parts that are each too short to show.
    Others,
}
