//! One open perf event.
#![allow(unsafe_code)]

use super::{Attributes, OpenError, sys};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use perf_event_open_sys::{ioctls, perf_event_open};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

/// Whose activity an event sees.
#[derive(Clone, Copy, Debug)]
pub enum Scope<'a> {
    /// One thread and, if the event is inherited, those that it starts later.
    Thread {
        /// The thread, or 0 for the caller.
        tid: u32,
        /// Only while it runs on this CPU.
        cpu: Option<u32>,
    },
    /// Everything on one CPU.
    Cpu(u32),
    /// A cgroup and its descendants, on one CPU.
    Cgroup {
        /// Its folder, in the hierarchy that has the `perf_event` controller.
        folder: BorrowedFd<'a>,
        /// The CPU.
        cpu: u32,
    },
}

/// An open perf event. Dropping it stops it.
#[derive(Debug)]
pub struct Event(OwnedFd);

impl Event {
    /// Opens an event, in the group of `leader` if one is given. The size field is filled in here.
    ///
    /// # Errors
    /// The kernel refused it.
    pub fn open(attributes: &Attributes, scope: Scope, leader: Option<&Event>) -> Result<Event, OpenError> {
        let mut sized = Attributes { size: size_of::<Attributes>() as u32, ..*attributes };
        let (target, cpu, flags) = match scope {
            Scope::Thread { tid, cpu } => (tid.cast_signed(), cpu, 0),
            Scope::Cpu(cpu) => (-1, Some(cpu), 0),
            Scope::Cgroup { folder, cpu } => (folder.as_raw_fd(), Some(cpu), sys::PERF_FLAG_PID_CGROUP),
        };
        let cpu = cpu.map_or(-1, u32::cast_signed);
        let leader = leader.map_or(-1, |leader| leader.0.as_raw_fd());
        let flags = (flags | sys::PERF_FLAG_FD_CLOEXEC).into();
        // SAFETY: `sized` outlives the call and states its true size.
        let opened = Errno::result(unsafe { perf_event_open(&mut sized, target, cpu, leader, flags) });
        let fd = opened.map_err(|errno| OpenError::new(errno, attributes, scope))?;
        // SAFETY: the descriptor is new, and nothing else owns it.
        Ok(Event(unsafe { OwnedFd::from_raw_fd(fd) }))
    }

    /// Starts the event, and so the group that it leads.
    ///
    /// # Errors
    /// A security module refused.
    pub fn enable(&self) -> io::Result<()> {
        // SAFETY: the request takes no pointer.
        Errno::result(unsafe { ioctls::ENABLE(self.0.as_raw_fd(), 0) })?;
        Ok(())
    }

    /// Stops the event, and so the group that it leads.
    ///
    /// # Errors
    /// A security module refused.
    pub fn disable(&self) -> io::Result<()> {
        // SAFETY: the request takes no pointer.
        Errno::result(unsafe { ioctls::DISABLE(self.0.as_raw_fd(), 0) })?;
        Ok(())
    }

    /// For an event that writes to a ring: whether its thread has ended, and all that inherited it.
    pub fn is_spent(&self) -> bool {
        let mut polled = [PollFd::new(self.as_fd(), PollFlags::empty())];
        poll(&mut polled, PollTimeout::ZERO) == Ok(1)
    }

    /// Reads into `words` what the event's `read_format` asks for, and returns the part that was filled.
    ///
    /// # Errors
    /// `words` is too short.
    pub fn read<'a>(&self, words: &'a mut [u64]) -> io::Result<&'a [u64]> {
        // SAFETY: the kernel writes at most the size of `words`, and any bytes make valid integers.
        let bytes = unsafe { libc::read(self.0.as_raw_fd(), words.as_mut_ptr().cast(), size_of_val(words)) };
        Ok(&words[..Errno::result(bytes)?.cast_unsigned() / size_of::<u64>()])
    }
}

impl AsFd for Event {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
