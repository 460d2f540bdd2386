//! A released command, and how it ended.
#![allow(unsafe_code)]

use super::LaunchError;
use crate::startup::set_ignored;
use nix::errno::Errno;
use nix::sys::signal::Signal;
use nix::sys::socket::{MsgFlags, recv};
use nix::unistd::Pid;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use whycpu_profile::Ending;

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It exited with this code.
    Exited(u8),
    /// This signal ended it.
    Signalled(u8),
}

impl Status {
    /// Decodes what `waitpid` stores. `None` for a mere stop.
    pub fn from_wait(status: i32) -> Option<Status> {
        if libc::WIFEXITED(status) {
            Some(Status::Exited(libc::WEXITSTATUS(status) as u8))
        } else {
            libc::WIFSIGNALED(status).then(|| Status::Signalled(libc::WTERMSIG(status) as u8))
        }
    }

    /// The status that a shell would report, and that whycpu passes on.
    pub fn exit_code(self) -> u8 {
        match self {
            Status::Exited(code) => code,
            Status::Signalled(signal) => 128 + signal,
        }
    }
}

impl From<Status> for Ending {
    fn from(status: Status) -> Ending {
        match status {
            Status::Exited(code) => Ending::Exited(code.into()),
            Status::Signalled(signal) => Ending::Signalled(signal.into()),
        }
    }
}

/// A command that was let go. Dropping this leaves it running.
#[derive(Debug)]
pub struct Child {
    pid: Pid,
    pub(super) program: PathBuf,
    /// Carries the release one way, and the error of a failed exec the other.
    pub(super) channel: UnixStream,
    pidfd: Option<OwnedFd>,
    status: Option<Status>,
}

impl Child {
    pub(super) fn new(pid: Pid, program: PathBuf, channel: UnixStream) -> Child {
        // SAFETY: the call takes no pointers, and a descriptor that it returns is ours alone.
        let pidfd = unsafe {
            let fd = libc::syscall(libc::SYS_pidfd_open, pid.as_raw(), 0);
            (fd >= 0).then(|| OwnedFd::from_raw_fd(fd as i32))
        };
        Child { pid, program, channel, pidfd, status: None }
    }

    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.pid.as_raw().cast_unsigned()
    }

    /// A descriptor that becomes readable when it exits. Before Linux 5.3 there is none, and the caller
    /// has to ask [`Child::try_wait`] now and then.
    pub fn exit_fd(&self) -> Option<BorrowedFd<'_>> {
        self.pidfd.as_ref().map(AsFd::as_fd)
    }

    /// Why `execve` failed, if it did. A caller that waits for the process itself asks once it is gone.
    pub fn exec_error(&self) -> Option<LaunchError> {
        let mut errno = [0; 4];
        let received =
            recv(self.channel.as_raw_fd(), &mut errno, MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_PEEK);
        (received == Ok(errno.len())).then(|| match Errno::from_raw(i32::from_ne_bytes(errno)) {
            Errno::ENOENT => LaunchError::NoInterpreter(self.program.clone()),
            errno => LaunchError::NotRunnable(self.program.clone(), errno),
        })
    }

    /// Its status, if it has ended.
    ///
    /// # Errors
    /// It never started, or someone else took its status.
    pub fn try_wait(&mut self) -> Result<Option<Status>, LaunchError> {
        self.reap(libc::WNOHANG)
    }

    /// Waits for it to end. From here on the terminal's Ctrl-C and Ctrl-\ are the command's alone to act on.
    ///
    /// # Errors
    /// As for [`Child::try_wait`].
    pub fn wait(&mut self) -> Result<Status, LaunchError> {
        loop {
            if let Some(status) = self.try_wait()? {
                return Ok(status);
            }
            set_ignored(Signal::SIGINT, true);
            set_ignored(Signal::SIGQUIT, true);
            self.reap(0)?;
        }
    }

    fn reap(&mut self, flags: i32) -> Result<Option<Status>, LaunchError> {
        if self.status.is_none() {
            let mut status = 0;
            // SAFETY: `status` outlives the call. nix's wrapper cannot report a real-time signal.
            match Errno::result(unsafe { libc::waitpid(self.pid.as_raw(), &mut status, flags) }) {
                Ok(0) | Err(Errno::EINTR) => return Ok(None),
                Ok(_) => self.status = Status::from_wait(status),
                Err(errno) => return Err(LaunchError::Own(errno.into())),
            }
        }
        self.exec_error().map_or(Ok(self.status), Err)
    }
}
