//! The ptrace loop: it follows every thread of the target, and in the end lets each go.

mod attach;
mod lifecycle;
mod mask;
mod native;
mod release;
mod storm;
mod system_calls;
mod thread;
mod trap_guard;
mod valgrind;

use crate::accounting::record::OffCpu;
use crate::api::{Obstacle, TraceError};
use crate::cache::{CachePool, Space};
use crate::code::Exposed;
use crate::program::Run;
use native::Native;
use release::Waiting;
use rustc_hash::FxHashMap;
use std::cell::LazyCell;
use std::sync::Arc;
use std::time::{Duration, Instant};
use thread::Thread;
use whycpu_linux::guardian::{Guardian, Wake};
use whycpu_linux::headroom::Headroom;
use whycpu_linux::launch::Status;
use whycpu_linux::ptrace::{self, SignalInfo, Stop, Tracee, next_stop};
use whycpu_profile::Ending;

/// So that a busy target cannot keep us from seeing the clock or Ctrl-C.
const STOPS_BETWEEN_CHECKS: usize = 256;

/// How long the tracer waits in all for sleeping threads to stop, when it interrupts them one after another.
const WAKE_TIMEOUT: Duration = Duration::from_millis(10);

const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub struct Tracer {
    run: Arc<Run>,
    cache_pool: Arc<CachePool>,
    threads: FxHashMap<u32, Thread>,
    /// The first process.
    root: u32,
    /// Whether that is our child, and has yet to start its program.
    is_starting: bool,
    pub status: Option<Status>,
    /// New threads that are not in `threads`. True for one that has stopped before its parent's event came; false for
    /// one that is to be let go at its first stop.
    unannounced: FxHashMap<u32, bool>,
    waiting: Vec<Waiting>,
    /// When to stop each thread that has a signal deferred.
    alarms: Vec<(Instant, u32)>,
    headroom: LazyCell<Headroom>,
    /// Present in a trace.
    pub off_cpu: Option<OffCpu>,
}

/// How following a target came to an end.
#[derive(Clone, Copy)]
pub enum End {
    Measured(Ending),
    /// The whycpu that the user started is gone.
    Orphaned,
}

impl Tracer {
    pub fn new(run: Arc<Run>, root: u32, is_starting: bool) -> Self {
        let (threads, unannounced, waiting, alarms) = Default::default();
        Self {
            run,
            cache_pool: Arc::default(),
            threads,
            root,
            is_starting,
            status: None,
            unannounced,
            waiting,
            alarms,
            headroom: LazyCell::new(Headroom::find),
            off_cpu: None,
        }
    }

    /// Follows the target until it ends or is to be let go, and then lets go of all that is left of it.
    pub fn follow(&mut self, guardian: &Guardian) -> End {
        let deadline = self.run.options.time_limit.map(|limit| Instant::now() + limit);
        let mut next_poll = Instant::now() + POLL_INTERVAL;
        let mut end = None;
        loop {
            let is_busy = self.handle_stops();
            if next_poll <= Instant::now() {
                self.poll();
                next_poll = Instant::now() + POLL_INTERVAL;
            }
            let due: Vec<_> = self.alarms.extract_if(.., |alarm| alarm.0 <= Instant::now()).collect();
            due.into_iter().for_each(|(_, tid)| self.interrupt(tid));
            let is_idle = self.threads.is_empty()
                && !self.is_starting
                && self.unannounced.values().all(|&stopped| stopped);
            let is_late = deadline.is_some_and(|deadline| deadline <= Instant::now());
            end = end
                .or_else(|| self.ending(is_idle).or(is_late.then_some(Ending::Elapsed)).map(End::Measured));
            match end {
                Some(end) if is_idle => {
                    self.detach_unannounced();
                    self.cache_pool.clear();
                    return end;
                }
                Some(_) => {
                    self.status.inspect(|_| self.note_survivors());
                    self.let_go(|_| true);
                }
                None => {}
            }
            let wake_at = [is_busy.then(Instant::now), Some(next_poll), deadline.filter(|_| end.is_none())];
            match guardian
                .wait(wake_at.into_iter().flatten().chain(self.alarms.iter().map(|alarm| alarm.0)).min())
            {
                Wake::Orphaned => end = Some(End::Orphaned),
                Wake::Interrupted => end = end.or(Some(End::Measured(Ending::Interrupted))),
                Wake::Activity | Wake::Deadline => {}
            }
        }
    }

    /// Handles a batch of stops, and tells whether there may be more.
    fn handle_stops(&mut self) -> bool {
        let mut stops = 0;
        while let Some((tracee, stop)) = (stops < STOPS_BETWEEN_CHECKS).then(next_stop).flatten() {
            // A thread that has passed a marker may go on only once the threads that it concerns are interrupted.
            self.interrupt_requested();
            self.handle(tracee, stop);
            stops += 1;
        }
        self.interrupt_requested();
        self.resume_waiting();
        // Threads of a killed process can end before their parent has told of them.
        if !ptrace::any_left() {
            self.threads.keys().copied().collect::<Vec<_>>().into_iter().for_each(|tid| self.retire(tid));
            self.unannounced.clear();
        }
        stops == STOPS_BETWEEN_CHECKS
    }

    fn ending(&self, is_idle: bool) -> Option<Ending> {
        let unfollowed = || match (self.run.collector().first_obstacle().is_some(), ptrace::any_left()) {
            // An attached process, which goes on natively.
            (true, false) => Some(Ending::Elapsed),
            // A launched process goes on natively, and will tell its status. Or the main thread had ended before the
            // attach.
            (true, true) | (false, false) => Some(Ending::Gone),
            (false, true) => None,
        };
        let recorded = self.run.recording.as_ref().and_then(|recording| recording.ending());
        recorded.or(self.status.map(Ending::from)).or_else(|| is_idle.then(unfollowed).flatten())
    }

    /// Checks the things that raise no event: free memory, context switches and a trace's trigger.
    fn poll(&mut self) {
        if self.headroom.is_short() {
            self.give_up_all(&Obstacle::NoMemory);
        }
        self.off_cpu.iter_mut().for_each(OffCpu::poll);
        // A trace's trigger may lie in a log that is far from full.
        if self.run.options.tracing.as_ref().is_some_and(|tracing| tracing.trigger.is_some()) {
            for thread in self.threads.values() {
                let Space { program, code_cache, .. } = &mut *thread.space.lock();
                code_cache.iter_mut().for_each(|code_cache| code_cache.read_ahead(thread.tracee.0, program));
            }
        }
    }

    /// Waits for our child, which runs natively by now. `None` if nobody is left to tell its status to.
    pub fn wait_for_root(&mut self, guardian: &Guardian) -> Option<Status> {
        loop {
            while let Some((tracee, stop)) = next_stop() {
                self.handle(tracee, stop);
            }
            self.detach_unannounced();
            if self.status.is_some() || guardian.wait(None) == Wake::Orphaned {
                return self.status;
            }
        }
    }

    fn interrupt_requested(&self) {
        self.run.take_interrupt_requests().into_iter().for_each(|tid| self.interrupt(tid));
    }

    fn interrupt(&self, tid: u32) {
        if let Some(thread) = self.threads.get(&tid).filter(|thread| thread.is_translated()) {
            let _ = thread.tracee.interrupt();
        }
    }

    fn handle(&mut self, tracee: Tracee, stop: Stop) {
        let outcome = match stop {
            Stop::Ended(status) => {
                self.ended(tracee, status);
                Ok(())
            }
            Stop::Executed => self.executed(tracee),
            _ if !self.threads.contains_key(&tracee.0) => self.handle_unknown(tracee, stop),
            Stop::Spawned => self.spawned(tracee),
            _ => self.stopped(tracee, stop),
        };
        self.settle(tracee, outcome);
    }

    /// Deals with the error, if any, that kept `tracee` from going on.
    fn settle(&mut self, tracee: Tracee, outcome: Result<(), TraceError>) {
        match outcome {
            Ok(()) | Err(TraceError::Ptrace(ptrace::Error::Gone)) => {}
            Err(TraceError::Ptrace(ptrace::Error::Overtaken(stop))) => self.handle(tracee, stop),
            Err(TraceError::Ptrace(ptrace::Error::Refused(error))) => self.abandon(tracee, error.into()),
            Err(TraceError::Obstacle(obstacle)) => self.abandon(tracee, obstacle),
        }
    }

    fn stopped(&mut self, tracee: Tracee, stop: Stop) -> Result<(), TraceError> {
        let Some(thread) = self.threads.get_mut(&tracee.0) else { return Ok(()) };
        let recovered = thread.recover_state(stop);
        if stop == Stop::Exiting {
            self.read_before_exit(tracee.0);
            // Its memory is freed while its counts are gathered.
            let resumed = tracee.resume(0);
            self.retire(tracee.0);
            return Ok(resumed?);
        }
        let Some(native) = recovered? else { return Ok(()) };
        if let Some(exposed) = thread.exposed.take() {
            self.distrust(&exposed);
        }
        let Some(thread) = self.threads.get_mut(&tracee.0) else { return Ok(()) };
        match native.signal {
            Some(signal) => self.deliver(tracee, native, &signal),
            None if stop == Stop::Suspended && !thread.is_leaving => {
                thread.mask.restore(tracee)?;
                tracee.set_registers(&native.registers)?;
                Ok(tracee.listen()?)
            }
            None => self.go_on(tracee, native),
        }
    }

    /// Hands a thread the signal that it has stopped for, or leaves that pending for now.
    fn deliver(&mut self, tracee: Tracee, native: Native, signal: &SignalInfo) -> Result<(), TraceError> {
        let Some(thread) = self.threads.get_mut(&tracee.0) else { return Ok(()) };
        let space = thread.space.clone();
        let mut space = space.lock();
        if signal.signal() == libc::SIGTRAP {
            thread.mask.restore(tracee)?;
            tracee.set_registers(&native.registers)?;
            if thread.restore_trap_action(&mut space.program, libc::SIGTRAP)? {
                drop(space);
                return self.go_on(tracee, Native { signal: None, ..native });
            }
        }
        if let Some(until) =
            thread.storm.note(signal, thread.mask.deferred() != 0, &space.program.code.process)
        {
            // The kernel puts back a signal that it finds blocked.
            thread.mask.defer(tracee, signal.signal(), until)?;
            self.alarms.push((until, tracee.0));
        } else {
            thread.mask.restore(tracee)?;
        }
        thread.deliver(&native.registers, signal)
    }

    /// Tells every address space of code that is `exposed`.
    fn distrust(&self, exposed: &Exposed) {
        self.threads.values().for_each(|thread| thread.space.lock().distrust(exposed));
        self.interrupt_requested();
    }

    /// Lets a thread go on from its native state: counted if it can be, and otherwise without us.
    fn go_on(&mut self, tracee: Tracee, mut native: Native) -> Result<(), TraceError> {
        let Some(thread) = self.threads.get(&tracee.0) else { return Ok(()) };
        let (needs_our_room, needs_flush) = {
            let space = thread.space.lock();
            (
                space.needs_our_room,
                space.code_cache.as_ref().is_some_and(|code_cache| code_cache.needs_flush()),
            )
        };
        if if thread.is_leaving { needs_our_room && !self.has_left_cache(&thread.space) } else { needs_flush }
        {
            return self.wait_for_empty_cache(tracee, native);
        }
        if thread.is_leaving {
            return self.release(tracee, &native.registers);
        }
        let Some(thread) = self.threads.get_mut(&tracee.0) else { return Ok(()) };
        let refusal = match thread.proceed(&mut native) {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(refusal)) => refusal,
            Err(TraceError::Obstacle(obstacle)) => obstacle.into(),
            Err(TraceError::Ptrace(ptrace::Error::Refused(error))) => Obstacle::from(error).into(),
            Err(error) => return Err(error),
        };
        self.give_up(tracee, native, refusal)
    }
}
