//! Letting threads go on natively, and holding one back until others have stopped.

use super::attach::own_threads;
use super::native::Native;
use super::thread::{Origin, Thread, ThreadState};
use super::{Tracer, WAKE_TIMEOUT};
use crate::api::{Obstacle, TraceError};
use crate::cache::{SharedSpace, Space};
use crate::hooks::Refusal;
use std::sync::Arc;
use std::time::Instant;
use whycpu_linux::ptrace::{Error::Refused, FOLLOW_ALL, Registers, Sleep, Tracee};

/// A thread that stays stopped, in its native state, for the sake of others.
pub struct Waiting {
    pub tracee: Tracee,
    native: Native,
    until: Until,
}

enum Until {
    /// Every other thread of these processes is let go: its next system call counts on that.
    Released([u32; 2]),
    /// No thread of its space is in translated code, so that the cache can be flushed or removed.
    CacheEmpty,
}

impl Tracer {
    /// Has each `chosen` thread stop, to be let go.
    pub(super) fn let_go(&mut self, chosen: impl Fn(&Thread) -> bool) {
        let deadline = Instant::now() + WAKE_TIMEOUT;
        for thread in self.threads.values_mut().filter(|thread| !thread.is_leaving && chosen(thread)) {
            thread.is_leaving = true;
            let sleep = Sleep::of(&thread.space.lock().program.code.process, thread.tracee.0, false);
            let _ = thread.tracee.interrupt();
            sleep.and_then(|_| thread.tracee.secure_call(deadline));
        }
    }

    /// Lets the process of `tracee` go on natively, and says so in the profile.
    pub(super) fn give_up(
        &mut self,
        tracee: Tracee,
        native: Native,
        refusal: Refusal,
    ) -> Result<(), TraceError> {
        let affected = [Some(tracee.0), refusal.other].map(|tid| self.threads.get(&tid?));
        for thread in affected.iter().flatten() {
            self.run.collector().add_uncounted(thread.process, refusal.obstacle.clone());
        }
        let pids = affected.map(|thread| thread.map_or(0, |thread| thread.pid));
        self.let_go(|thread| pids.contains(&thread.pid));
        self.waiting.push(Waiting { tracee, native, until: Until::Released(pids) });
        Ok(())
    }

    /// Lets every process go on natively, and says so in the profile.
    pub(super) fn give_up_all(&mut self, obstacle: &Obstacle) {
        for thread in self.threads.values().filter(|thread| !thread.is_leaving) {
            self.run.collector().add_uncounted(thread.process, obstacle.clone());
        }
        self.let_go(|_| true);
    }

    /// The last resort for a thread whose native state is not known.
    pub(super) fn abandon(&mut self, tracee: Tracee, obstacle: Obstacle) {
        let Some(thread) = self.threads.get_mut(&tracee.0) else { return drop(tracee.detach(0)) };
        let (pid, process) = (thread.pid, thread.process);
        let _ = thread.mask.restore(tracee).and_then(|()| tracee.detach(0));
        {
            let space = &mut *thread.space.lock();
            // A thread that was seized only to remove our memory has no profiler. If it fails, no other is tried.
            space.has_leftover_memory =
                space.code_cache.is_some() && space.program.profilers.contains_key(&tracee.0);
        }
        self.run.collector().add_uncounted(process, obstacle);
        self.retire(tracee.0);
        self.let_go(|thread| thread.pid == pid);
    }

    /// Notes the processes that are left when the first has ended.
    pub(super) fn note_survivors(&self) {
        for thread in self.threads.values().filter(|thread| !thread.is_leaving) {
            self.run.collector().add_uncounted(thread.process, Obstacle::Outlived);
        }
    }

    pub(super) fn has_left_cache(&self, space: &Arc<SharedSpace>) -> bool {
        self.threads.values().all(|thread| !Arc::ptr_eq(&thread.space, space) || !thread.is_translated())
    }

    pub(super) fn wait_for_empty_cache(&mut self, tracee: Tracee, native: Native) -> Result<(), TraceError> {
        if let Some(thread) = self.threads.get(&tracee.0) {
            thread.space.lock().program.interrupt_all();
        }
        self.waiting.push(Waiting { tracee, native, until: Until::CacheEmpty });
        Ok(())
    }

    pub(super) fn resume_waiting(&mut self) {
        while let Some(index) = self.waiting.iter().position(|waiting| self.may_resume(waiting)) {
            let Waiting { tracee, native, until } = self.waiting.swap_remove(index);
            let flushed = self
                .threads
                .get(&tracee.0)
                .filter(|thread| matches!(until, Until::CacheEmpty) && !thread.is_leaving)
                .map(|thread| {
                    let Space { program, code_cache, .. } = &mut *thread.space.lock();
                    code_cache
                        .as_mut()
                        .filter(|code_cache| code_cache.needs_flush())
                        .map_or(Ok(()), |code_cache| code_cache.flush(program))
                });
            let outcome = match flushed {
                Some(Err(obstacle)) => self.give_up(tracee, native, obstacle.into()),
                _ => self.go_on(tracee, native),
            };
            self.settle(tracee, outcome);
        }
    }

    fn may_resume(&self, waiting: &Waiting) -> bool {
        let Some(own) = self.threads.get(&waiting.tracee.0) else { return true };
        let is_due = || own.space.lock().code_cache.as_ref().is_some_and(|it| it.needs_flush());
        let is_waiting = |thread: &Thread| self.waiting.iter().any(|waiting| waiting.tracee == thread.tracee);
        // A parent in `vfork` cannot stop before its child has got on.
        let awaits_own = |thread: &Thread| thread.pid != own.pid && Arc::ptr_eq(&thread.space, &own.space);
        match waiting.until {
            Until::Released(pids) => self
                .threads
                .values()
                .all(|thread| !pids.contains(&thread.pid) || is_waiting(thread) || awaits_own(thread)),
            // Another waiting thread may have flushed the cache, and be back in it.
            Until::CacheEmpty => !own.is_leaving && !is_due() || self.has_left_cache(&own.space),
        }
    }

    /// Detaches from a thread in its native state. The last one of a space takes our memory out of it, or the
    /// first if the program needs the room.
    pub(super) fn release(&mut self, tracee: Tracee, registers: &Registers) -> Result<(), TraceError> {
        tracee.set_registers(registers)?;
        if let Some(thread) = self.threads.get_mut(&tracee.0) {
            thread.mask.restore(tracee)?;
            let Space { program, code_cache, has_leftover_memory, needs_our_room } =
                &mut *thread.space.lock();
            let is_last = program.profilers.keys().all(|&tid| tid == tracee.0);
            *has_leftover_memory = code_cache.is_some();
            let removed = match code_cache {
                Some(code_cache) if is_last || *needs_our_room => Some(code_cache.remove(tracee, program)),
                None if is_last => Some(thread.restore_trap_action(program, 0).map(drop)),
                _ => None,
            };
            match removed {
                None => {}
                // Where a sandbox forbids it, the memory has to stay.
                Some(Ok(()) | Err(TraceError::Obstacle(_) | TraceError::Ptrace(Refused(_)))) => {
                    *has_leftover_memory = false
                }
                Some(Err(error)) => return Err(error),
            }
            let allows = |call: &_| program.allows(call);
            let restarting =
                thread.interrupted.take().and_then(|call| call.restart_alone(tracee, registers, 0, allows));
            restarting.map(|restarting| tracee.set_registers(&restarting)).transpose()?;
        }
        self.retire(tracee.0);
        Ok(tracee.detach(0)?)
    }

    /// If `last` has ended before it could take our memory out of its space, has another thread do so.
    pub(super) fn clean_up_after(&mut self, last: &Thread) {
        let space = last.space.lock();
        let code = &space.program.code;
        // After an `exec` the old memory is gone, and reading it fails.
        if !space.has_leftover_memory
            || !space.program.profilers.is_empty()
            || code.memory.word(space.program.entry.0).is_err()
        {
            return;
        }
        let seize = |other: Tracee| {
            let sleep = other.seize(FOLLOW_ALL).map(|()| Sleep::of(&code.process, other.0, true)).ok()?;
            other.interrupt().ok().map(|()| (other, sleep))
        };
        if let Some((tracee, sleep)) = own_threads(&code.process).find_map(seize) {
            let origin = Origin::Attached { sleep, known_filters: u64::MAX };
            let thread = Thread::new(
                tracee,
                code.process.pid(),
                last.process,
                last.space.clone(),
                ThreadState::Arriving(origin),
            );
            self.threads.insert(tracee.0, thread.leaving(true));
        }
    }
}
