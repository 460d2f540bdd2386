//! The system calls that whycpu has to know of, and what it does about them.
#![allow(non_upper_case_globals, reason = "libc spells the numbers so")]

use crate::obstacle::Obstacle;
use crate::options::Options;
use crate::program::Program;
use crate::seccomp::Filter;
use libc::*;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use whycpu_linux::identity;
use whycpu_linux::launch;
use whycpu_linux::process::Memory;
use whycpu_linux::ptrace::SystemCall;

const PAGE: u64 = 4096;
const ARCH_SHSTK_ENABLE: i32 = 0x5001;
const PR_SET_SYSCALL_USER_DISPATCH: i32 = 59;

/// Calls that are made from their original place, after [`inspect`]. So a child is always born native.
#[cfg(target_arch = "x86_64")]
pub const BEFORE: [i64; 10] = [
    SYS_clone,
    SYS_clone3,
    SYS_fork,
    SYS_vfork,
    SYS_execve,
    SYS_execveat,
    SYS_ptrace,
    SYS_seccomp,
    SYS_prctl,
    SYS_arch_prctl,
];

/// Calls that [`finish`] acts on.
#[cfg(target_arch = "x86_64")]
pub fn after(options: &Options) -> impl Iterator<Item = i64> {
    let random = [SYS_getrandom, SYS_read].into_iter().filter(|_| options.repeatable);
    [SYS_mmap, SYS_munmap, SYS_mprotect, SYS_pkey_mprotect, SYS_mremap, SYS_shmat, SYS_shmdt]
        .into_iter()
        .chain(random)
}

/// What a system call did to the target's code.
#[derive(Debug, Default)]
pub struct Change {
    /// Addresses whose contents or protection may differ now.
    pub ranges: [Range<u64>; 2],
    /// Whether they became writable, and can still be run.
    pub lets_code_be_patched: bool,
    /// Whether they may be run now.
    pub may_bring_code: bool,
    /// Whether they hold just what the kernel has put there.
    pub is_fresh_mapping: bool,
}

/// Why a system call cannot be made under whycpu.
pub struct Refusal {
    pub obstacle: Obstacle,
    /// A thread whose process has to be let go as well.
    pub other: Option<u32>,
}

impl From<Obstacle> for Refusal {
    fn from(obstacle: Obstacle) -> Self {
        Self { obstacle, other: None }
    }
}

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

/// Looks at a call that thread `tid` is about to make.
pub fn inspect(program: &mut Program, tid: u32, call: &SystemCall) -> Result<(), Refusal> {
    let [first, second, third, ..] = call.arguments;
    let memory = &program.code.memory;
    match (call.number, first as i32) {
        _ if clone_flags(call, memory) & CLONE_UNTRACED as u64 != 0 => Err(Obstacle::Traces.into()),
        (SYS_ptrace, 0) => Err(Obstacle::Traces.into()),
        (SYS_ptrace, request) if [PTRACE_ATTACH, PTRACE_SEIZE].contains(&(request as _)) => {
            Err(Refusal { obstacle: Obstacle::Traces, other: Some(second as u32) })
        }
        (SYS_execve, _) => check_program(memory, tid, AT_FDCWD, first),
        (SYS_execveat, folder) => check_program(memory, tid, folder, second),
        (SYS_prctl, PR_SET_DUMPABLE) if second == 0 && !identity::may_trace_anyone() => {
            Err(Obstacle::Undumpable.into())
        }
        #[cfg(target_arch = "x86_64")]
        (SYS_arch_prctl, ARCH_SHSTK_ENABLE) => Err(Obstacle::ShadowStack.into()),
        (SYS_prctl, PR_SET_TSC) if second == PR_TSC_SIGSEGV as u64 => forbid_clock(program),
        (SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH) if second != 0 => Err(Obstacle::Sandbox.into()),
        // `prctl` numbers the modes from 1, and `seccomp` from 0.
        (SYS_prctl, PR_SET_SECCOMP) => add_filter(program, second.wrapping_sub(1), third),
        (SYS_seccomp, _) => add_filter(program, first, third),
        _ => Ok(()),
    }
}

fn check_program(memory: &Memory, tid: u32, folder: i32, path: u64) -> Result<(), Refusal> {
    let mut buffer = [0; PATH_MAX as usize];
    let path = memory.read_some(path, &mut buffer).split(|&byte| byte == 0).next().unwrap_or_default();
    let path = Path::new(OsStr::from_bytes(path));
    let (start, rest) = match path.strip_prefix("/") {
        Ok(rest) => ("root".to_owned(), rest),
        Err(_) if folder == AT_FDCWD => ("cwd".to_owned(), path),
        Err(_) => (format!("fd/{folder}"), path),
    };
    let file: PathBuf =
        Path::new(&format!("/proc/{tid}/{start}")).components().chain(rest.components()).collect();
    let loses_rights = !identity::may_trace_anyone()
        && launch::Obstacle::of(&file) == Some(launch::Obstacle::ChangesIdentity);
    if loses_rights { Err(Obstacle::ChangesIdentity.into()) } else { Ok(()) }
}

fn forbid_clock(program: &mut Program) -> Result<(), Refusal> {
    program.forbids_clock = true;
    program.code.run.recording.as_ref().map_or(Ok(()), |_| Err(Obstacle::NoClock.into()))
}

fn add_filter(program: &mut Program, operation: u64, description: u64) -> Result<(), Refusal> {
    let filter = match operation as u32 {
        SECCOMP_SET_MODE_STRICT => forbid_clock(program).map(|()| Filter::parse(&[]))?,
        SECCOMP_SET_MODE_FILTER => {
            let memory = &program.code.memory;
            let read = || {
                let length = u16::from_ne_bytes(memory.array(description).ok()?);
                let mut bytes = vec![0; 8 * usize::from(length)];
                memory.read(memory.word(description.wrapping_add(8)).ok()?, &mut bytes).ok().map(|()| bytes)
            };
            // Libraries probe for seccomp with a null pointer.
            let Some(bytes) = read().filter(|bytes| !bytes.is_empty()) else { return Ok(()) };
            Filter::parse(&bytes)
        }
        _ => return Ok(()),
    };
    if filter.reads_addresses() {
        return Err(Obstacle::Sandbox.into());
    }
    program.filters.push(filter);
    Ok(())
}

/// Acts on a call that thread `tid` has made.
pub fn finish(program: &mut Program, tid: u32, call: &SystemCall, result: i64) -> Change {
    let [first, second, third, ..] = call.arguments;
    let pages =
        |start: u64, length: u64| start..start.saturating_add(length).saturating_add(PAGE - 1) & !(PAGE - 1);
    let one = |range| Change { ranges: [range, 0..0], ..Change::default() };
    let may_bring_code = third & PROT_EXEC as u64 != 0;
    let outcome = u64::try_from(result);
    match (call.number, outcome) {
        // One that fails may have changed the first pages all the same.
        (SYS_mprotect | SYS_pkey_mprotect, _) => {
            program.is_pristine &= !may_bring_code;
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
        (SYS_munmap, Ok(_)) => one(pages(first, second)),
        (SYS_mremap, Ok(start)) => Change {
            ranges: [pages(first, second), pages(start, third)],
            may_bring_code: true,
            ..Change::default()
        },
        // Shared code checks itself, so only the mapping has to be forgotten.
        (SYS_shmat, Ok(start)) if third & SHM_EXEC as u64 != 0 => {
            Change { may_bring_code: true, ..one(start..u64::MAX) }
        }
        (SYS_shmat, Ok(start)) => one(pages(start, 1)),
        (SYS_shmdt, Ok(_)) => one(pages(first, 1)),
        (SYS_getrandom, Ok(length)) if program.code.run.options.repeatable => {
            program.randomness.overwrite(&program.code.memory, first, length);
            Change::default()
        }
        (SYS_read, Ok(length)) if program.code.run.options.repeatable && is_random_device(tid, first) => {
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
