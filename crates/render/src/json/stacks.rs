//! The summary of `stacks`.

use crate::stacks::{Dump, ShownFrame};
use serde::Serialize;
use whycpu_profile::{Finding, Profile, ThreadState};

#[derive(Serialize)]
pub(super) struct Summary<'a> {
    findings: &'a [Finding],
    threads: Vec<ThreadRow<'a>>,
    goroutines: Vec<GoroutineRow<'a>>,
}

#[derive(Serialize)]
struct ThreadRow<'a> {
    pid: u32,
    tid: u32,
    name: &'a str,
    state: Option<ThreadState>,
    stack: &'a [ShownFrame<'a>],
}

#[derive(Serialize)]
struct GoroutineRow<'a> {
    pid: u32,
    name: &'a str,
    stack: &'a [ShownFrame<'a>],
}

impl<'a> Summary<'a> {
    pub fn of(profile: &'a Profile, dump: &'a Dump) -> Self {
        let mut summary = Self { findings: &profile.findings, threads: Vec::new(), goroutines: Vec::new() };
        for dumped in &dump.threads {
            let thread = &profile.threads[dumped.thread];
            let (pid, name, stack) =
                (profile.pid_of(dumped.thread), &*thread.name, &*dump.stacks[dumped.stack]);
            if thread.is_goroutine() {
                summary.goroutines.push(GoroutineRow { pid, name, stack });
            } else {
                summary.threads.push(ThreadRow { pid, tid: thread.tid, name, state: dumped.state, stack });
            }
        }
        summary
    }
}
