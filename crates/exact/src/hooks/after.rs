//! The system calls that change code or give random bytes, once they are made.
#![allow(non_upper_case_globals, reason = "libc spells the numbers so")]

use crate::code::BranchKind;
use crate::program::Program;
use libc::*;
use std::ops::Range;
use std::path::Path;
use whycpu_address::RunAddress;
use whycpu_linux::ptrace::{Registers, SystemCall};

const PAGE: u64 = 4096;

/// What a system call did to the target's code.
#[derive(Debug, Default)]
pub struct Change {
    /// Addresses whose contents or protection may differ now.
    pub ranges: [Range<RunAddress>; 2],
    /// Whether they became writable, and can still be run.
    pub lets_code_be_patched: bool,
    /// Whether they may be run now.
    pub may_bring_code: bool,
    /// Whether they hold just what the kernel has put there.
    pub is_fresh_mapping: bool,
    /// Whether any memory that could be read may no longer be.
    pub may_hide_memory: bool,
}

/// Counts the `call` that thread `tid` made at `address` and that has left `registers`. Tells what it did to the code.
pub fn finish(
    program: &mut Program,
    tid: u32,
    address: RunAddress,
    call: &SystemCall,
    registers: &Registers,
) -> Change {
    let executed = program.count_system_call(tid, address, call.number);
    program.describe_system_call(tid, call, registers.result());
    let may_hide_memory =
        [SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_pkey_mprotect, SYS_madvise, SYS_brk, SYS_shmdt]
            .contains(&call.number);
    let change = Change { may_hide_memory, ..apply(program, tid, call, registers.result()) };
    change.ranges.iter().for_each(|range| program.code.forget(range));
    program.follow(tid, BranchKind::Jump, &executed, registers);
    change
}

fn apply(program: &mut Program, tid: u32, call: &SystemCall, result: i64) -> Change {
    let [first, second, third, ..] = call.arguments;
    let pages = |start: u64, length: u64| {
        RunAddress(start)..RunAddress(start.saturating_add(length).saturating_add(PAGE - 1) & !(PAGE - 1))
    };
    let one = |range| Change { ranges: [range, Range::default()], ..Change::default() };
    let may_bring_code = third & PROT_EXEC as u64 != 0;
    let outcome = u64::try_from(result);
    match (call.number, outcome) {
        // One that fails may have changed the first pages all the same.
        (SYS_mprotect | SYS_pkey_mprotect, _) => {
            program.code_matches_files &= !may_bring_code;
            let patchable = (PROT_WRITE | PROT_EXEC) as u64;
            Change {
                lets_code_be_patched: third & patchable == patchable,
                may_bring_code,
                ..one(pages(first, second))
            }
        }
        (SYS_mmap, Ok(start)) => {
            Change { may_bring_code, is_fresh_mapping: true, ..one(pages(start, second)) }
        }
        // Pages that are dropped show their file again, or zeros.
        (SYS_madvise, _)
            if [MADV_DONTNEED, MADV_DONTNEED_LOCKED].contains(&(third as i32))
                && !program.code_matches_files =>
        {
            one(pages(first, second))
        }
        (SYS_munmap, Ok(_)) => one(pages(first, second)),
        (SYS_mremap, Ok(start)) => Change {
            ranges: [pages(first, second), pages(start, third)],
            may_bring_code: true,
            ..Change::default()
        },
        // Shared code checks itself, so only the mapping has to be forgotten.
        (SYS_shmat, Ok(start)) if third & SHM_EXEC as u64 != 0 => {
            Change { may_bring_code: true, ..one(RunAddress(start)..RunAddress::MAX) }
        }
        (SYS_shmat, Ok(start)) => one(pages(start, 1)),
        (SYS_shmdt, Ok(_)) => one(pages(first, 1)),
        (SYS_getrandom, Ok(length)) if program.run.options.repeatable => {
            program.randomness.overwrite(&program.code.memory, first, length);
            Change::default()
        }
        (SYS_read, Ok(length)) if program.run.options.repeatable && is_random_device(tid, first) => {
            program.randomness.overwrite(&program.code.memory, second, length);
            Change::default()
        }
        _ => Change::default(),
    }
}

fn is_random_device(tid: u32, fd: u64) -> bool {
    let target = std::fs::read_link(format!("/proc/{tid}/fd/{}", fd as i32));
    target.is_ok_and(|target| target == Path::new("/dev/urandom") || target == Path::new("/dev/random"))
}
