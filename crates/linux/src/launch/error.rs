//! Why a command did not start.

use nix::errno::Errno;
use std::io;
use std::path::PathBuf;

/// Why a command did not start.
#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    /// No folder of `PATH` has it.
    #[error("cannot find the command {0:?} on PATH; check its spelling, or give its path, as in ./NAME")]
    NotOnPath(PathBuf),
    /// Its path names no file.
    #[error("cannot run {0:?}: there is no such file; check the path")]
    NoSuchFile(PathBuf),
    /// The file is there, but the program that should load it is not.
    #[error(
        "cannot run {0:?}: its interpreter is missing; check its `#!` line (and that line's end), or \
         install the dynamic loader that `file` names for it"
    )]
    NoInterpreter(PathBuf),
    /// The kernel will not run the file.
    #[error("cannot run {0:?}: {why}", why = explain(*.1))]
    NotRunnable(PathBuf, Errno),
    /// whycpu itself failed.
    #[error("cannot start the command: {0}")]
    Own(io::Error),
}

impl LaunchError {
    /// The status that whycpu exits with, as `env` and the shells choose it.
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::NotOnPath(_) | Self::NoSuchFile(_) | Self::NoInterpreter(_) => 127,
            Self::NotRunnable(..) => 126,
            Self::Own(_) => 125,
        }
    }
}

fn explain(errno: Errno) -> &'static str {
    match errno {
        Errno::EACCES => "permission denied; make it executable with `chmod +x`, on a mount without noexec",
        Errno::EISDIR => "it is a folder; name the program inside it",
        Errno::ENOEXEC => "it is no program for this machine; if it is a script, start it with a `#!` line",
        Errno::ETXTBSY => "it is still open for writing; try again once its build has finished",
        other => other.desc(),
    }
}
