//! What a system call that makes a thread or a process asks for.
#![allow(non_upper_case_globals, reason = "libc spells the numbers so")]

use libc::*;
use whycpu_linux::process::Memory;
use whycpu_linux::ptrace::SystemCall;

/// The `CLONE_` flags that `call` amounts to.
pub fn clone_flags(call: &SystemCall, memory: &Memory) -> u64 {
    match call.number {
        SYS_clone => call.arguments[0],
        SYS_clone3 => memory.word(call.arguments[0]).unwrap_or(0),
        #[cfg(target_arch = "x86_64")]
        SYS_vfork => (CLONE_VM | CLONE_VFORK) as u64,
        _ => 0,
    }
}

/// Whether the child of `call` starts on a stack of its own, and not amid its parent's calls.
pub fn gives_new_stack(call: &SystemCall, memory: &Memory) -> bool {
    const CLONE_ARGS_STACK: u64 = 40;
    match call.number {
        SYS_clone => call.arguments[1] != 0,
        SYS_clone3 => {
            memory.word(call.arguments[0].wrapping_add(CLONE_ARGS_STACK)).is_ok_and(|stack| stack != 0)
        }
        _ => false,
    }
}
