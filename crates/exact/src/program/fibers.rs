//! Follows a thread onto a stack whose calls it has not seen: a fiber that last ran on another thread, or before
//! the counting began.

use crate::accounting::calls::MAX_SUSPENDED;
use crate::code::{Arrival, BranchKind, Role};
use crate::instruction::{self, program_counter};
use crate::program::Program;
use std::collections::BTreeMap;
use whycpu_linux::ptrace::Registers;

/// How far a fiber may be resumed from the call that left it, as when it is left by `longjmp`.
const REACH: u32 = 4 << 10;

/// The thread that left each suspended fiber, by where the return address of its innermost call lies.
#[derive(Default)]
pub struct Fibers(BTreeMap<u32, u32>);

impl Fibers {
    fn suspend(&mut self, slot: u32, tid: u32) {
        if self.0.len() == MAX_SUSPENDED {
            self.0.clear();
        }
        self.0.insert(slot, tid);
    }

    fn resume(&mut self, slot: u32) -> Option<u32> {
        let near = self.0.range(slot.saturating_sub(REACH)..=slot.saturating_add(REACH));
        let nearest = near.map(|(&left, _)| left).min_by_key(|left| left.abs_diff(slot))?;
        self.0.remove(&nearest)
    }
}

impl Program {
    /// Reads the open calls of thread `tid` from its stack, if `arrival` resumes a fiber that this thread has not run
    /// last. Tells whether it did.
    pub fn take_over_fiber(&mut self, tid: u32, arrival: Arrival, slot: u32, registers: &Registers) -> bool {
        let Some(calls) = self.profilers.get_mut(&tid).map(|profiler| &mut profiler.calls) else {
            return false;
        };
        let stack_pointer = slot.wrapping_add(if arrival.branch == BranchKind::Return { 8 } else { 0 });
        if arrival.branch == BranchKind::Call || !calls.leaves_stack(arrival, stack_pointer) {
            return false;
        }
        let last_thread = self.fibers.resume(stack_pointer.wrapping_sub(8));
        self.fibers.suspend(calls.now().slot(), tid);
        calls.suspend();
        if last_thread.map_or_else(|| calls.has_called_from(arrival, stack_pointer), |last| last == tid) {
            return false;
        }
        // A new fiber has no callers yet, and only leftovers lie on its stack.
        let resumes_at = match arrival.role {
            Role::Entry => instruction::return_address(&self.code.memory, registers),
            _ => program_counter(registers),
        };
        if !self.code.follows_call(resumes_at) {
            return false;
        }
        let mut frames = self.code.open_calls(registers);
        // `makecontext` plants the start of a function as the outermost return address.
        if frames.len() > 1 && frames[0].arrival.role == Role::Entry {
            frames.remove(0);
        }
        self.replace_stack(tid, frames, registers, true);
        true
    }
}
