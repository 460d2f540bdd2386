//! Finding a program's file, and what about it hinders measuring.

use super::LaunchError;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::{AccessFlags, faccessat, getegid, geteuid};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// What `execvp` searches when `PATH` is not set.
const DEFAULT_PATH: &str = "/bin:/usr/bin";
/// The ELF magic number, then `ELFCLASS32`.
const ELF32: [u8; 5] = *b"\x7fELF\x01";

/// The file that a shell would run for `name`.
///
/// # Errors
/// There is none, or it may not be run.
pub fn find_program(name: &OsStr) -> Result<PathBuf, LaunchError> {
    if name.as_encoded_bytes().contains(&b'/') {
        return runnable(name.into());
    }
    let path = std::env::var_os("PATH").unwrap_or(DEFAULT_PATH.into());
    let files = std::env::split_paths(&path).map(|folder| folder.join(name)).filter(|file| file.is_file());
    let mut first_refusal = None;
    for file in files {
        match runnable(file) {
            Ok(file) => return Ok(file),
            Err(refusal) => first_refusal.get_or_insert(refusal),
        };
    }
    Err(first_refusal.unwrap_or(LaunchError::NotOnPath(name.into())))
}

fn runnable(file: PathBuf) -> Result<PathBuf, LaunchError> {
    match faccessat(AT_FDCWD, &file, AccessFlags::X_OK, AtFlags::empty()) {
        Ok(()) if file.is_dir() => Err(LaunchError::NotRunnable(file, Errno::EISDIR)),
        Ok(()) => Ok(file),
        Err(Errno::ENOENT | Errno::ENOTDIR) => Err(LaunchError::NoSuchFile(file)),
        Err(errno) => Err(LaunchError::NotRunnable(file, errno)),
    }
}

/// A property of a program that keeps some commands from measuring it. It prints as a clause about "it".
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    /// whycpu translates and unwinds only 64-bit code.
    #[error("it is a 32-bit program; build it for 64 bits, or count its events with `whycpu stat`")]
    ThirtyTwoBit,
    /// The kernel drops perf events at such an exec, and under a tracer withholds the new rights.
    #[error(
        "it is setuid or setgid, and Linux does not let such a start be observed; measure a copy \
         without that bit, or run whycpu as the user and group that own it"
    )]
    ChangesIdentity,
}

impl Obstacle {
    /// What stands in the way of launching and measuring the program in `file`.
    pub fn of(file: &Path) -> Option<Obstacle> {
        let metadata = fs::metadata(file).ok().filter(fs::Metadata::is_file)?;
        let mut start = [0; ELF32.len()];
        let readable = File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok();
        let has = |bits| metadata.mode() & bits == bits;
        let changes_identity = has(libc::S_ISUID) && metadata.uid() != geteuid().as_raw()
            || has(libc::S_ISGID | libc::S_IXGRP) && metadata.gid() != getegid().as_raw();
        let bits_are_honoured = || {
            !start.starts_with(b"#!")
                && !statvfs(file).is_ok_and(|mount| mount.flags().contains(FsFlags::ST_NOSUID))
        };
        if changes_identity && bits_are_honoured() {
            Some(Obstacle::ChangesIdentity)
        } else {
            (readable && start == ELF32).then_some(Obstacle::ThirtyTwoBit)
        }
    }
}
