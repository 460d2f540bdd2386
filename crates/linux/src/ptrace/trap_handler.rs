//! A handler of `SIGTRAP` that lets a single-stepped thread outlive its tracer.
//!
//! The kernel leaves the trap flag set when a tracer dies, and the next trap would end the process.

use super::trampoline::{TRAP_CHAIN, TRAP_HANDLER, TRAP_RESTORER, Trampolines};
use super::{CallSite, Injection, Result, SystemCall, Tracee};
use crate::process::Memory;
use std::io;

const SA_RESTORER: u64 = 0x0400_0000;

/// The kernel's `struct sigaction`: the handler, its flags, its restorer and its mask.
type Action = [u64; 4];

/// Our handler, in the place of the program's action.
#[derive(Clone, Copy, Debug)]
pub struct TrapHandler {
    trampolines: Trampolines,
    replaced: Action,
}

impl TrapHandler {
    /// The call that a sandbox has to allow.
    pub const CALL: SystemCall =
        SystemCall { number: libc::SYS_rt_sigaction, arguments: [libc::SIGTRAP as u64, 0, 0, 8, 0, 0] };

    /// Installs it in the process of `tracee`, which is stopped as [`Injection::begin`] needs it.
    pub fn install(tracee: Tracee, memory: &Memory, trampolines: Trampolines) -> Result<Self> {
        let handler = trampolines.address(TRAP_HANDLER);
        // Go and other runtimes have no room for a signal's frame but on their alternate stack.
        let flags = (libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART) as u64 | SA_RESTORER;
        let mut injection = Injection::begin(tracee, memory, CallSite::Trampoline(trampolines))?;
        injection.keep_trampolines();
        let replaced = exchange(injection, memory, [handler, flags, trampolines.address(TRAP_RESTORER), 0])?;
        // A tracer that was killed has left it there.
        if replaced[0] != handler {
            memory.write(trampolines.address(TRAP_CHAIN), &replaced[0].to_ne_bytes())?;
        }
        Ok(Self { trampolines, replaced })
    }

    /// Puts the program's action back. `signal`, which `tracee` is stopped for unless it is 0, comes again.
    pub fn remove(&self, tracee: Tracee, memory: &Memory, signal: i32) -> Result<()> {
        let injection = Injection::begin(tracee, memory, CallSite::Trampoline(self.trampolines))?;
        injection.keep_pending(signal);
        exchange(injection, memory, self.replaced).map(drop)
    }
}

/// Sets the action of `SIGTRAP`, gives the thread back, and tells the action that it had.
fn exchange(injection: Injection, memory: &Memory, action: Action) -> Result<Action> {
    let call = || {
        let new = injection.scratch().ok_or(io::Error::other("its stack is full"))?;
        let old = new + size_of::<Action>() as u64;
        memory.write(new, action.map(u64::to_ne_bytes).as_flattened())?;
        injection.call(TrapHandler::CALL.number, &[libc::SIGTRAP as u64, new, old, 8])?;
        let bytes: [u8; size_of::<Action>()] = memory.array(old)?;
        Ok(std::array::from_fn(|word| u64::from_ne_bytes(bytes.as_chunks().0[word])))
    };
    match call() {
        ended @ Err(super::Error::Gone | super::Error::Overtaken(_)) => ended,
        outcome => injection.finish().and(outcome),
    }
}
