//! What the restart trampoline reads: 64-bit words on the thread's stack, below all that the program uses.

use super::plan::Plan;
use super::{Interrupted, Timing};
use crate::process::{read_stack, write_stack};
use crate::ptrace::{Registers, SystemCall, Tracee};

/// The part of the result that earlier calls have brought.
pub const DONE: usize = 0;
/// The result if the wait runs out of time.
pub const EXPIRY: usize = 1;
/// The `pollfd` of the wait, and the bits of its second half that end the call.
pub const POLL: usize = 2;
pub const FAILURES: usize = 3;
/// The `timespec` of the time that is left.
pub const TIME: usize = 4;
/// These three are only for a tracer that takes the thread out of the trampoline.
const BEGAN: usize = 6;
const DEADLINE: usize = 7;
const CODE: usize = 8;
/// The number of the program's call.
pub const NUMBER: usize = 9;
/// Its six arguments, the register that points to the call in hand, the flags, the return address and the stack
/// pointer.
pub const SAVED: usize = 10;
/// Two calls: the number, six arguments, and the result on which to go on to the next.
pub const CALLS: usize = 20;
const CALL_WORDS: usize = 8;
/// What the arguments of those point to.
pub const DATA: usize = CALLS + 2 * CALL_WORDS;
const WORDS: usize = DATA + 16;

const RED_ZONE: u64 = if cfg!(target_arch = "x86_64") { 128 } else { 0 };
/// From the program's stack pointer down to the frame. That fits in what Go keeps free on a goroutine's stack.
pub const DEPTH: u64 = RED_ZONE + 8 * WORDS as u64;

/// The address of one `word` in the frame of a thread that has the program's own `registers`.
pub fn address(registers: &Registers, word: usize) -> u64 {
    registers.stack_pointer().wrapping_sub(DEPTH).wrapping_add(8 * word as u64)
}

/// A copy of those words.
pub struct RestartBlock([u64; WORDS]);

impl RestartBlock {
    pub fn new(interrupted: &Interrupted, plan: &Plan, registers: &Registers, left_ns: u64) -> Self {
        let mut words = [0; WORDS];
        let mut put = |start: usize, values: &[u64]| words[start..][..values.len()].copy_from_slice(values);
        let Interrupted { call, timing, code, .. } = interrupted;
        put(DONE, &[interrupted.done]);
        if let Some(wait) = &plan.wait {
            let poll = u64::from(wait.fd) | u64::from(wait.events.cast_unsigned()) << 32;
            put(EXPIRY, &[wait.expiry.cast_unsigned(), poll, u64::from(wait.failures.cast_unsigned()) << 16]);
        }
        put(TIME, &[left_ns / 1_000_000_000, left_ns % 1_000_000_000]);
        put(BEGAN, &[timing.began_ns, timing.deadline_ns.unwrap_or(0), code.cast_unsigned()]);
        put(NUMBER, &[call.number.cast_unsigned()]);
        put(SAVED, &call.arguments);
        put(SAVED + 6, &registers.trampoline_state());
        for (index, (call, whole)) in plan.calls(left_ns).enumerate() {
            let start = CALLS + index * CALL_WORDS;
            put(start, &[call.number.cast_unsigned()]);
            put(start + 1, &call.arguments);
            // No call gives that result.
            put(start + 7, &[whole.unwrap_or(1 << 63)]);
        }
        put(DATA, &plan.data);
        Self(words)
    }

    /// The frame of a thread that is in the trampoline.
    pub fn read(tracee: Tracee, registers: &Registers) -> Option<Self> {
        let mut bytes = [0; 8 * WORDS];
        let is_whole = read_stack(tracee.0, registers.stack_pointer(), &mut bytes).len() == 8 * WORDS;
        is_whole.then(|| Self(std::array::from_fn(|word| u64::from_ne_bytes(bytes.as_chunks().0[word]))))
    }

    /// Tells whether the stack had room.
    pub fn write(&self, tracee: Tracee, address: u64) -> bool {
        write_stack(tracee.0, address, self.0.map(u64::to_ne_bytes).as_flattened())
    }

    pub fn done(&self) -> u64 {
        self.0[DONE]
    }

    pub fn code(&self) -> i64 {
        self.0[CODE].cast_signed()
    }

    pub fn timing(&self) -> Timing {
        Timing {
            began_ns: self.0[BEGAN],
            deadline_ns: Some(self.0[DEADLINE]).filter(|&deadline| deadline != 0),
        }
    }

    /// The call as the program made it.
    pub fn call(&self) -> SystemCall {
        let arguments = std::array::from_fn(|index| self.0[SAVED + index]);
        SystemCall { number: self.0[NUMBER].cast_signed(), arguments }
    }

    pub fn saved_state(&self) -> [u64; 4] {
        std::array::from_fn(|index| self.0[SAVED + 6 + index])
    }

    /// What the trampoline makes of a wait that gave `result`: `None` if it goes on to the call.
    pub fn after_wait(&self, result: i64) -> Option<i64> {
        match result {
            0 => Some(self.0[EXPIRY].cast_signed()),
            1.. => (self.0[POLL] >> 32 & self.0[FAILURES] != 0).then_some(0),
            _ => Some(result),
        }
    }
}
