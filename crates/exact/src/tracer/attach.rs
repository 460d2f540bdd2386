//! Taking hold of every thread of a running process.

use super::Tracer;
use super::family::{Heritage, SPARE_FILES};
use super::thread::{Motion, Origin, Thread};
use crate::Error;
use crate::obstacle::Obstacle;
use crate::seccomp::Filter;
use std::io;
use whycpu_linux::process::Process;
use whycpu_linux::ptrace::{self, FOLLOW_ALL, Stop, Tracee};

impl Tracer {
    /// Seizes the threads of `target`, and has each pause.
    pub fn attach(&mut self, target: &Process) -> Result<(), Error> {
        let pid = target.pid();
        if target.stat().is_ok_and(|stat| stat.kernel_thread) {
            let why = "it is a thread of the kernel, and only user code is counted; try `whycpu inspect`";
            return Err(Error::Attach { pid, why: why.to_owned() });
        }
        let filters = examine(target).map_err(|obstacle| Error::Obstacle { pid, obstacle })?;
        self.seize_threads(target, Heritage { filters, ..Heritage::default() }).map_err(|error| {
            let is_alive = target.is_alive() && error.raw_os_error() != Some(libc::ESRCH);
            let why =
                if is_alive { ptrace::explain_refusal(pid, &error) } else { "it has exited".to_owned() };
            Error::Attach { pid, why }
        })
    }

    fn seize_threads(&mut self, target: &Process, heritage: Heritage) -> io::Result<()> {
        target.writable_memory()?;
        let mut seized = self.seize_new(target)?;
        let (pid, process) = (target.pid(), self.run.ledger().add_process(target.pid()));
        // Only now: an `exec` before the seize would go unseen.
        let space = self.new_space(pid, process, heritage)?;
        // A thread that is not yet seized may start another.
        loop {
            for tracee in seized {
                let _ = tracee.interrupt();
                let thread =
                    Thread::new(tracee, pid, process, space.clone(), Motion::Arriving(Origin::Attached));
                self.add_thread(thread, self.new_tally(process, pid, tracee.0));
            }
            let Ok(more) = self.seize_new(target) else { return Ok(()) };
            seized = more;
        }
    }

    /// Seizes the threads that are not followed yet, which run on. Fails if there is none.
    fn seize_new(&self, target: &Process) -> io::Result<Vec<Tracee>> {
        let (mut seized, mut refusal) = (Vec::new(), io::Error::from_raw_os_error(libc::ESRCH));
        for tid in target.threads()?.into_iter().filter(|tid| !self.threads.contains_key(tid)) {
            match Tracee(tid).seize(FOLLOW_ALL) {
                Ok(()) => seized.push(Tracee(tid)),
                // It has exited, or is ours by birth.
                Err(ptrace::Error::Refused(error)) => refusal = error,
                Err(_) => {}
            }
        }
        if seized.is_empty() { Err(refusal) } else { Ok(seized) }
    }
}

/// Looks for what would keep `target` from being counted, and gives its seccomp filters.
fn examine(target: &Process) -> Result<Vec<Filter>, Obstacle> {
    // Its address space takes two of its own.
    target.check_spare_files(SPARE_FILES + 2)?;
    let shows_shadow_stack = |line: &str| line.starts_with("x86_Thread_features:") && line.contains("shstk");
    if target.read("status").is_ok_and(|status| status.lines().any(shows_shadow_stack)) {
        return Err(Obstacle::ShadowStack);
    }
    read_filters(target)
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
