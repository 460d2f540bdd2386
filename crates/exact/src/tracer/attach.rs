//! Taking hold of every thread of a running process.

use super::Tracer;
use super::family::Heritage;
use super::thread::{Motion, Origin, Thread};
use crate::Error;
use crate::obstacle::Obstacle;
use crate::seccomp::Filter;
use crate::space::SharedSpace;
use std::io;
use std::sync::Arc;
use whycpu_linux::process::Process;
use whycpu_linux::ptrace::{self, FOLLOW_ALL, Stop, Tracee};

impl Tracer {
    /// Seizes the threads of `target`, and has each pause.
    pub fn attach(&mut self, target: &Process) -> Result<(), Error> {
        let pid = target.pid();
        let refused = |error: io::Error| Error::Attach {
            pid,
            why: if target.is_alive() && error.raw_os_error() != Some(libc::ESRCH) {
                ptrace::explain_refusal(pid, &error)
            } else {
                "it has exited".to_owned()
            },
        };
        let process = self.run.ledger().add_process(pid);
        let has_shadow_stack = |status: String| {
            status.lines().any(|line| line.starts_with("x86_Thread_features:") && line.contains("shstk"))
        };
        if target.read("status").is_ok_and(has_shadow_stack) {
            return Err(Error::Obstacle { pid, obstacle: Obstacle::ShadowStack });
        }
        let filters = read_filters(target).map_err(|obstacle| Error::Obstacle { pid, obstacle })?;
        target.writable_memory().map_err(refused)?;
        let mut space = None::<Arc<SharedSpace>>;
        let mut refusal = io::Error::from_raw_os_error(libc::ESRCH);
        // A thread that is not yet seized may start another.
        loop {
            let seized = self.threads.len();
            for tracee in target.threads().unwrap_or_default().into_iter().map(Tracee) {
                if self.threads.contains_key(&tracee.0) {
                    continue;
                }
                match tracee.seize(FOLLOW_ALL).and_then(|()| tracee.interrupt()) {
                    Ok(()) => {
                        // Only now: an `exec` before the seize would go unseen.
                        let space = match &space {
                            Some(space) => space,
                            None => space.insert(
                                self.new_space(
                                    pid,
                                    process,
                                    Heritage { filters: filters.clone(), ..Heritage::default() },
                                )
                                .map_err(refused)?,
                            ),
                        };
                        let motion = Motion::Arriving(Origin::Attached);
                        let thread = Thread::new(tracee, pid, process, space.clone(), motion);
                        self.add_thread(thread, self.new_tally(process, pid, tracee.0));
                    }
                    // It has exited, or is ours by birth.
                    Err(ptrace::Error::Refused(error)) => refusal = error,
                    Err(_) => {}
                }
            }
            if self.threads.len() == seized {
                return if seized == 0 { Err(refused(refusal)) } else { Ok(()) };
            }
        }
    }
}

/// The seccomp filters that `target` has beyond ours. Reading them takes a stop, and root.
fn read_filters(target: &Process) -> Result<Vec<Filter>, Obstacle> {
    let count =
        |process: &Process, tid| process.thread_status(tid).map_or(0, |status| status.seccomp_filters);
    let own = Process::open(std::process::id()).map_or(0, |own| count(&own, own.pid()));
    let mut filters = Vec::new();
    for tracee in target.threads().unwrap_or_default().into_iter().map(Tracee) {
        // Threads seldom differ, so one that has no more than those read already is taken to have the same.
        if count(target, tracee.0) as usize <= filters.len().max(own as usize) || tracee.seize(0).is_err() {
            continue;
        }
        let stop = tracee.interrupt().and_then(|()| tracee.wait());
        let read: ptrace::Result<Vec<_>> =
            (0..).map_while(|index| tracee.seccomp_filter(index).transpose()).collect();
        if let Ok(mut registers) = tracee.registers()
            && registers.hide_interruption()
        {
            let _ = tracee.set_registers(&registers);
        }
        let _ = tracee.detach(if let Ok(Stop::Signal(signal)) = stop { signal } else { 0 });
        filters = read.map_err(|_| Obstacle::Sandbox)?.iter().map(|bytes| Filter::parse(bytes)).collect();
        if filters.is_empty() || filters.iter().any(Filter::reads_addresses) {
            return Err(Obstacle::Sandbox);
        }
    }
    Ok(filters)
}
