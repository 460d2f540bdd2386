//! The system calls that may keep a process from being counted, before they are made.
#![allow(non_upper_case_globals, reason = "libc spells the numbers so")]

use super::clone_flags;
use crate::api::Obstacle;
use crate::program::{Filter, Program};
use libc::*;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use whycpu_linux::process::Memory;
use whycpu_linux::ptrace::SystemCall;
use whycpu_linux::{identity, launch};

const ARCH_SHSTK_ENABLE: i32 = 0x5001;
const PR_SET_SYSCALL_USER_DISPATCH: i32 = 59;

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

/// Notes that `rdtsc` may be a fault.
pub fn forbid_clock(program: &mut Program) -> Result<(), Refusal> {
    program.forbids_clock = true;
    program.run.recording.as_ref().map_or(Ok(()), |_| Err(Obstacle::NoClock.into()))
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
