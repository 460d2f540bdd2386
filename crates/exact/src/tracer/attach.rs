//! Taking hold of every thread of a running process, and of its descendants.

use super::lifecycle::{Inherited, SPARE_FILES};
use super::thread::{Origin, Thread, ThreadState};
use super::{Tracer, WAKE_TIMEOUT};
use crate::api::{Error, Obstacle};
use crate::cache::SharedSpace;
use crate::program::Filter;
use std::io;
use std::sync::Arc;
use std::time::Instant;
use whycpu_linux::identity;
use whycpu_linux::process::{Process, Stat};
use whycpu_linux::ptrace::{
    self, Cause, FOLLOW_ALL, Interrupted, Registers, Sleep, Stop, SystemCall, Timing, Tracee,
};
use whycpu_profile::Engine;

impl Tracer {
    /// Seizes the threads of `target` and of its descendants, and has each pause.
    pub fn attach(&mut self, target: &Process) -> Result<(), Error> {
        let pid = target.pid();
        if target.stat().is_ok_and(|stat| stat.kernel_thread) {
            let why = "it is a thread of the kernel, and only user code is counted; try `whycpu inspect`";
            return Err(Error::Attach { pid, why: why.to_owned() });
        }
        self.attach_to(target, None).map_err(|obstacle| match obstacle {
            Obstacle::Unattachable(why) => Error::Attach { pid, why },
            obstacle => Error::Obstacle { pid, obstacle },
        })?;
        // A parent is seized before its children are listed, so each is either among those or ours by birth.
        let mut unvisited: Vec<_> = target.children().into_iter().map(|child| (pid, child)).collect();
        while let Some((parent, pid)) = unvisited.pop() {
            let is_new = |child: &Process| {
                child.is_alive()
                    && child.status().is_ok_and(|status| status.tracer != Some(std::process::id()))
            };
            // The target may be the shell that whycpu was started from.
            let child = Process::open(pid).ok().filter(|_| pid != std::os::unix::process::parent_id());
            let Some(child) = child.filter(is_new) else { continue };
            let is_in_vfork = child.shares_memory_with(parent);
            let shared = self.threads.get(&parent).filter(|_| is_in_vfork).map(|thread| thread.space.clone());
            if let Err(obstacle) = self.attach_to(&child, shared)
                && child.is_alive()
            {
                self.run.collector().add_unattached(pid, child.name().unwrap_or_default(), obstacle);
            }
            unvisited.extend(child.children().into_iter().map(|child| (pid, child)));
            // Those that have paused need not wait for the rest of a large family.
            self.handle_stops();
        }
        Ok(())
    }

    fn attach_to(&mut self, target: &Process, space: Option<Arc<SharedSpace>>) -> Result<(), Obstacle> {
        let inherited = examine(target)?;
        let flags = (libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING).into();
        let first_call = SystemCall { number: libc::SYS_memfd_create, arguments: [0, flags, 0, 0, 0, 0] };
        if self.run.options.engine == Engine::Translate
            && !inherited.filters.iter().all(|filter| filter.allows(&first_call))
        {
            return Err(Obstacle::Sandbox);
        }
        self.seize_threads(target, inherited, space).map_err(|error| {
            let is_alive = target.is_alive() && error.raw_os_error() != Some(libc::ESRCH);
            let why = if is_alive {
                ptrace::explain_refusal(target.pid(), &error)
            } else {
                "it has exited".to_owned()
            };
            Obstacle::Unattachable(why)
        })
    }

    fn seize_threads(
        &mut self,
        target: &Process,
        inherited: Inherited,
        space: Option<Arc<SharedSpace>>,
    ) -> io::Result<()> {
        target.writable_memory()?;
        let known_filters = inherited.known_filters;
        let mut seized = self.seize_new(target)?;
        let (pid, process) = (target.pid(), self.run.collector().add_process(target.pid()));
        // Only now: an `exec` before the seize would go unseen.
        let space = space.map_or_else(|| self.new_space(pid, process, inherited), Ok)?;
        let exposed = self.run.registry.writers().note_all(target);
        exposed.iter().for_each(|exposed| space.lock().distrust(exposed));
        let deadline = Instant::now() + WAKE_TIMEOUT;
        // A thread that is not yet seized may start another.
        loop {
            for tracee in seized {
                let sleep = Sleep::of(target, tracee.0, known_filters > 0);
                let _ = tracee.interrupt();
                // Its stop may be handled late, and whycpu may be killed before. So its system call is made safe now.
                if let Some(registers) = sleep.and_then(|_| tracee.secure_call(deadline)) {
                    carry_on_alone(tracee, registers, sleep, 0, |call| space.lock().program.allows(call));
                }
                let origin = Origin::Attached { sleep, known_filters };
                let thread = Thread::new(tracee, pid, process, space.clone(), ThreadState::Arriving(origin));
                self.add_thread(thread, self.new_profiler(process, pid, tracee.0));
            }
            let Ok(more) = self.seize_new(target) else { break };
            seized = more;
        }
        exposed.iter().for_each(|exposed| self.distrust(exposed));
        Ok(())
    }

    /// Seizes the threads that are not followed yet, which run on. Fails if there is none.
    fn seize_new(&self, target: &Process) -> io::Result<Vec<Tracee>> {
        let (mut seized, mut refusal) = (Vec::new(), io::Error::from_raw_os_error(libc::ESRCH));
        for tracee in own_threads(target).filter(|tracee| !self.threads.contains_key(&tracee.0)) {
            match tracee.seize(FOLLOW_ALL) {
                Ok(()) => seized.push(tracee),
                // It has exited, or is ours by birth.
                Err(ptrace::Error::Refused(error)) => refusal = error,
                Err(_) => {}
            }
        }
        if seized.is_empty() { Err(refusal) } else { Ok(seized) }
    }
}

/// The threads of `process` that run its code.
pub(super) fn own_threads(process: &Process) -> impl Iterator<Item = Tracee> {
    let is_own = |&tid: &u32| !matches!(process.thread_stat(tid), Ok(Stat { kernel_worker: true, .. }));
    process.threads().unwrap_or_default().into_iter().filter(is_own).map(Tracee)
}

/// The call that the first stop of `tracee` has interrupted. Changes `registers` to the program's own.
pub(super) fn first_interruption(
    tracee: Tracee,
    registers: &mut Registers,
    sleep: Option<Sleep>,
) -> Option<Interrupted> {
    let call = tracee.call_at_stop(registers, sleep)?;
    let timing = || sleep.and_then(|sleep| sleep.began_ns(tracee.0)).map_or_else(Timing::now, Timing::since);
    Interrupted::find(tracee, registers, call, Cause::Seen, timing)
}

/// Sets a thread that has just stopped with `registers`, and for `signal` unless that is 0, to finish its call.
fn carry_on_alone(
    tracee: Tracee,
    mut registers: Registers,
    sleep: Option<Sleep>,
    signal: i32,
    allows: impl Fn(&SystemCall) -> bool,
) {
    let restarted = first_interruption(tracee, &mut registers, sleep)
        .and_then(|interrupted| interrupted.restart_alone(tracee, &registers, signal, allows));
    let _ = tracee.set_registers(&restarted.unwrap_or(registers));
}

/// Looks for what would keep `target` from being counted, and reads its seccomp filters.
fn examine(target: &Process) -> Result<Inherited, Obstacle> {
    // Reading its address space takes two more descriptors.
    target.check_spare_files(SPARE_FILES + 2)?;
    let shows_shadow_stack = |line: &str| line.starts_with("x86_Thread_features:") && line.contains("shstk");
    if target.read("status").is_ok_and(|status| status.lines().any(shows_shadow_stack)) {
        return Err(Obstacle::ShadowStack);
    }
    let shared = target.filters_shared_with_us();
    let mut inherited = Inherited { known_filters: shared, ..Inherited::default() };
    for tracee in own_threads(target) {
        if target.thread_status(tracee.0).map_or(0, |status| status.seccomp_filters) <= shared {
            continue;
        }
        // Each thread may have others, even as many.
        let filters =
            identity::may_read_filters().then(|| read_filters(target, tracee)).ok_or(Obstacle::Sandbox)??;
        inherited.known_filters = inherited.known_filters.max(filters.len() as u64);
        let new: Vec<_> = filters.into_iter().filter(|filter| !inherited.filters.contains(filter)).collect();
        inherited.filters.extend(new);
    }
    Ok(inherited)
}

/// Stops `tracee` for as long as it takes to read its filters.
fn read_filters(target: &Process, tracee: Tracee) -> Result<Vec<Filter>, Obstacle> {
    if tracee.seize(0).is_err() {
        return Ok(Vec::new());
    }
    let sleep = Sleep::of(target, tracee.0, true);
    let signal = match tracee.interrupt().and_then(|()| tracee.wait()) {
        Ok(Stop::Ended(_)) | Err(_) => return Ok(Vec::new()),
        Ok(Stop::Signal(signal)) => signal,
        Ok(_) => 0,
    };
    let read: ptrace::Result<Vec<_>> =
        (0..).map_while(|index| tracee.seccomp_filter(index).transpose()).collect();
    let filters: Vec<_> = read.unwrap_or_default().iter().map(|bytes| Filter::parse(bytes)).collect();
    let is_known = !filters.is_empty() && !filters.iter().any(Filter::reads_addresses);
    if let Ok(registers) = tracee.registers() {
        let allows = |call: &_| is_known && filters.iter().all(|filter| filter.allows(call));
        carry_on_alone(tracee, registers, sleep, signal, allows);
    }
    let _ = tracee.detach(signal);
    if is_known { Ok(filters) } else { Err(Obstacle::Sandbox) }
}
