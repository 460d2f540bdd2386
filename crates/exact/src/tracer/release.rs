//! Letting threads go on natively, and holding one back until others have stopped.

use super::Tracer;
use super::native::Native;
use super::thread::{Motion, Thread};
use crate::hooks::Refusal;
use crate::obstacle::{Hindrance, Obstacle};
use crate::space::Space;
use std::sync::Arc;
use whycpu_linux::ptrace::{Error::Refused, FOLLOW_ALL, Registers, Tracee};

/// A thread that stays stopped, in its native state, for the sake of others.
pub struct Waiting {
    pub tracee: Tracee,
    native: Native,
    until: Until,
}

enum Until {
    /// Every other thread of these processes is let go: its next system call counts on that.
    Released([u32; 2]),
    /// No thread of its space is in translated code.
    Renewed,
}

impl Tracer {
    /// Has each `chosen` thread stop, to be let go.
    pub(super) fn let_go(&mut self, chosen: impl Fn(&Thread) -> bool) {
        for thread in self.threads.values_mut().filter(|thread| !thread.is_leaving && chosen(thread)) {
            thread.is_leaving = true;
            let _ = thread.tracee.interrupt();
        }
    }

    /// Lets the process of `tracee` go on natively, and says so in the profile.
    pub(super) fn give_up(
        &mut self,
        tracee: Tracee,
        native: Native,
        refusal: Refusal,
    ) -> Result<(), Hindrance> {
        let affected = [Some(tracee.0), refusal.other].map(|tid| self.threads.get(&tid?));
        for thread in affected.iter().flatten() {
            self.run.ledger().add_uncounted(thread.process, refusal.obstacle.clone());
        }
        let pids = affected.map(|thread| thread.map_or(0, |thread| thread.pid));
        self.let_go(|thread| pids.contains(&thread.pid));
        self.waiting.push(Waiting { tracee, native, until: Until::Released(pids) });
        Ok(())
    }

    /// The same for every process.
    pub(super) fn give_up_all(&mut self, obstacle: &Obstacle) {
        for thread in self.threads.values().filter(|thread| !thread.is_leaving) {
            self.run.ledger().add_uncounted(thread.process, obstacle.clone());
        }
        self.let_go(|_| true);
    }

    /// The last resort for a thread whose native state is not known.
    pub(super) fn abandon(&mut self, tracee: Tracee, obstacle: Obstacle) {
        if let Some(&Thread { pid, process, .. }) = self.threads.get(&tracee.0) {
            self.run.ledger().add_uncounted(process, obstacle);
            self.retire(tracee.0);
            self.let_go(|thread| thread.pid == pid);
        }
        let _ = tracee.detach(0);
    }

    pub(super) fn wait_for_renewal(&mut self, tracee: Tracee, native: Native) -> Result<(), Hindrance> {
        if let Some(thread) = self.threads.get(&tracee.0) {
            thread.space.lock().program.summon_all();
        }
        self.waiting.push(Waiting { tracee, native, until: Until::Renewed });
        Ok(())
    }

    pub(super) fn resume_waiting(&mut self) {
        while let Some(index) = self.waiting.iter().position(|waiting| self.may_resume(waiting)) {
            let Waiting { tracee, native, until } = self.waiting.swap_remove(index);
            let renewed =
                self.threads.get(&tracee.0).filter(|_| matches!(until, Until::Renewed)).map(|thread| {
                    let Space { program, translator, .. } = &mut *thread.space.lock();
                    translator
                        .as_mut()
                        .filter(|translator| translator.needs_renewal())
                        .map_or(Ok(()), |translator| translator.renew(program))
                });
            let outcome = match renewed {
                Some(Err(obstacle)) => self.give_up(tracee, native, obstacle.into()),
                _ => self.go_on(tracee, native),
            };
            self.settle(tracee, outcome);
        }
    }

    fn may_resume(&self, waiting: &Waiting) -> bool {
        let Some(own) = self.threads.get(&waiting.tracee.0) else { return true };
        let is_waiting = |thread: &Thread| self.waiting.iter().any(|waiting| waiting.tracee == thread.tracee);
        // A parent in `vfork` cannot stop before its child has got on.
        let awaits_own = |thread: &Thread| thread.pid != own.pid && Arc::ptr_eq(&thread.space, &own.space);
        self.threads.values().all(|thread| match waiting.until {
            Until::Released(pids) => !pids.contains(&thread.pid) || is_waiting(thread) || awaits_own(thread),
            Until::Renewed => {
                !Arc::ptr_eq(&thread.space, &own.space) || !matches!(thread.motion, Motion::Translated)
            }
        })
    }

    /// Detaches from a thread in its native state. The last one of a space takes our memory out of it.
    pub(super) fn release(&mut self, tracee: Tracee, registers: &Registers) -> Result<(), Hindrance> {
        tracee.set_registers(registers)?;
        if let Some(thread) = self.threads.get(&tracee.0) {
            let Space { program, translator, is_littered } = &mut *thread.space.lock();
            let is_last = program.tallies.keys().all(|&tid| tid == tracee.0);
            *is_littered = translator.is_some();
            match translator.as_ref().filter(|_| is_last).map(|translator| translator.remove(tracee, program))
            {
                None => {}
                // Where a sandbox forbids it, the memory has to stay.
                Some(Ok(()) | Err(Hindrance::Obstacle(_) | Hindrance::Ptrace(Refused(_)))) => {
                    *is_littered = false
                }
                Some(Err(hindrance)) => return Err(hindrance),
            }
        }
        self.retire(tracee.0);
        Ok(tracee.detach(0)?)
    }

    /// If `last` has ended before it could take our memory out of its space, has another thread do so.
    pub(super) fn clean_up_after(&mut self, last: &Thread) {
        let space = last.space.lock();
        let code = &space.program.code;
        // After an `exec`, the handle reads nothing.
        if !space.is_littered
            || !space.program.tallies.is_empty()
            || code.memory.word(space.program.entry).is_err()
        {
            return;
        }
        let mut others = code.process.threads().unwrap_or_default().into_iter().map(Tracee);
        if let Some(tracee) =
            others.find(|other| other.seize(FOLLOW_ALL).and_then(|()| other.interrupt()).is_ok())
        {
            let (pid, space) = (code.process.pid(), last.space.clone());
            let thread = Thread::new(tracee, pid, last.process, space, Motion::Resting).leaving(true);
            self.threads.insert(tracee.0, thread);
        }
    }
}
