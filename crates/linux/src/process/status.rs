//! Ownership, tracing and affinity: the `status` file.

use super::{Process, malformed};
use std::io;

/// The `status` file of a process or a thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    /// The process that the thread belongs to.
    pub pid: u32,
    /// The thread's id as it sees it, which differs inside a PID namespace.
    pub inner_id: u32,
    /// The effective user.
    pub uid: u32,
    /// The effective group.
    pub gid: u32,
    /// The thread that traces it.
    pub tracer: Option<u32>,
    /// The effective capabilities, one bit each.
    pub capabilities: u64,
    /// Whether seccomp restricts its system calls.
    pub seccomp: bool,
    /// How many seccomp filters it is under. Before Linux 5.9, any number shows as one.
    pub seccomp_filters: u64,
    /// The CPUs that it may run on, as a list such as `0-3,8`.
    pub allowed_cpus: String,
    /// How often the thread gave up the CPU.
    pub voluntary_switches: u64,
    /// How often the CPU was taken from the thread.
    pub involuntary_switches: u64,
    /// The state of its signals.
    pub signals: Signals,
}

/// Sets of signals, with a bit for each from the lowest up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signals {
    /// Those that wait for the thread or for its process.
    pub pending: u64,
    /// Those that the thread blocks.
    pub blocked: u64,
    /// Those that have a handler.
    pub handled: u64,
}

impl Status {
    /// Parses the text of a `status` file.
    pub fn parse(text: &str) -> Option<Self> {
        let values = |key: &str| {
            let rest = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
            rest.unwrap_or_default().split_ascii_whitespace()
        };
        let count = |key: &str| values(key).next().and_then(|value| value.parse().ok());
        let set =
            |key: &str| values(key).next().and_then(|value| u64::from_str_radix(value, 16).ok()).unwrap_or(0);
        Some(Self {
            signals: Signals {
                pending: set("SigPnd") | set("ShdPnd"),
                blocked: set("SigBlk"),
                handled: set("SigCgt"),
            },
            pid: values("Tgid").next()?.parse().ok()?,
            inner_id: values("Pid").chain(values("NSpid")).last()?.parse().ok()?,
            uid: values("Uid").nth(1)?.parse().ok()?,
            gid: values("Gid").nth(1)?.parse().ok()?,
            tracer: values("TracerPid").next()?.parse().ok().filter(|&tid| tid != 0),
            capabilities: u64::from_str_radix(values("CapEff").next()?, 16).ok()?,
            seccomp: count("Seccomp").is_some_and(|mode| mode != 0),
            seccomp_filters: count("Seccomp_filters").unwrap_or(0).max(count("Seccomp").unwrap_or(0).min(1)),
            allowed_cpus: values("Cpus_allowed_list").next().unwrap_or_default().to_owned(),
            voluntary_switches: count("voluntary_ctxt_switches").unwrap_or_default(),
            involuntary_switches: count("nonvoluntary_ctxt_switches").unwrap_or_default(),
        })
    }
}

impl Process {
    /// The `status` file of the main thread.
    pub fn status(&self) -> io::Result<Status> {
        Status::parse(&self.read("status")?).ok_or_else(|| malformed("status"))
    }

    /// The `status` file of one thread.
    pub fn thread_status(&self, tid: u32) -> io::Result<Status> {
        Status::parse(&self.read_thread(tid, "status")?).ok_or_else(|| malformed("status"))
    }
}
