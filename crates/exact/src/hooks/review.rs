//! The outcomes of system calls that take more than the thread's own address space to deal with.
#![allow(non_upper_case_globals, reason = "libc spells the numbers so")]

use crate::code::Exposed;
use crate::program::Program;
use libc::*;
use whycpu_linux::process::Limit;
use whycpu_linux::ptrace::SystemCall;

/// What a stack may usually grow to.
const STACK_BYTES: i64 = 8 << 20;
#[cfg(target_arch = "aarch64")]
const SYS_setrlimit: i64 = 164;

/// What the tracer has to do about a call that has been made.
pub enum FollowUp {
    /// It has failed only because of whycpu's memory, and must be made again without that.
    NoRoom(Limit),
    /// It has lowered `ulimit -v` so far that whycpu's memory leaves the program too little.
    Overdrawn,
    /// It has given a way to change code that may have been translated.
    Exposed(Exposed),
}

/// Looks at a `call` of thread `tid`, in whose address space whycpu has mapped `our_bytes`.
pub fn review(
    program: &Program,
    tid: u32,
    call: &SystemCall,
    result: i64,
    our_bytes: u64,
) -> Option<FollowUp> {
    let [first, second, third, ..] = call.arguments;
    let lacked_room = |limit, bytes: u64| {
        let room = i128::from(program.code.process.room_under(limit)?);
        (room + i128::from(our_bytes) >= bytes.into() && our_bytes > 0).then_some(FollowUp::NoRoom(limit))
    };
    let overdrawn = || {
        let room = program.code.process.room_under(Limit::AddressSpace)?;
        (room < STACK_BYTES && our_bytes > 0).then_some(FollowUp::Overdrawn)
    };
    let opened = |flags: u64| {
        let fd = u32::try_from(result).ok().filter(|_| flags as i32 & O_ACCMODE != O_RDONLY)?;
        program.code.registry.writers().note(tid, fd).map(FollowUp::Exposed)
    };
    match call.number {
        // `brk` gives the old end of the heap when it fails.
        SYS_brk => {
            lacked_room(Limit::AddressSpace, first.checked_sub(result as u64).filter(|&bytes| bytes > 0)?)
        }
        #[cfg(target_arch = "x86_64")]
        SYS_open => opened(second),
        #[cfg(target_arch = "x86_64")]
        SYS_creat => opened(O_WRONLY as u64),
        SYS_openat => opened(third),
        SYS_openat2 => opened(program.code.memory.word(third).ok()?),
        // The kernel cannot grow a stack for a call's buffer either, and that is no fault that could be seen.
        SYS_setrlimit if first == RLIMIT_AS as u64 => overdrawn(),
        SYS_prlimit64 if second == RLIMIT_AS as u64 && third != 0 => overdrawn(),
        _ if result != -i64::from(ENOMEM) => None,
        SYS_mmap => lacked_room(Limit::AddressSpace, second),
        SYS_mremap => lacked_room(Limit::AddressSpace, third.saturating_sub(second)),
        SYS_shmat | SYS_io_setup => lacked_room(Limit::AddressSpace, 0),
        SYS_mlockall => lacked_room(Limit::LockedMemory, 0),
        _ => None,
    }
}

/// Whether a fault at `address` may be a stack that `ulimit -v` has kept from growing.
pub fn stack_lacked_room(program: &Program, address: u64, stack_pointer: u64) -> bool {
    /// More than one function's frame takes.
    const FRAME_BYTES: u64 = 64 << 20;
    address.abs_diff(stack_pointer) < FRAME_BYTES
        && program.code.process.room_under(Limit::AddressSpace).is_some_and(|room| room < FRAME_BYTES as i64)
}
