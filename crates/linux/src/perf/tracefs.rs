//! The file system that lists the kernel's tracepoints.
#![allow(unsafe_code)]

use nix::errno::Errno;
use std::fs;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::PathBuf;
use std::ptr::null;

const MOUNT_POINTS: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];
const CLOSE_ON_EXEC: libc::c_long = 1;
const CREATE: libc::c_long = 6;

/// A way into tracefs.
#[derive(Debug)]
pub struct Tracefs {
    /// The folder with a subfolder for each subsystem, and in that one for each tracepoint.
    pub events: PathBuf,
    _mount: Option<OwnedFd>,
}

impl Tracefs {
    /// The mounted tracefs. Where it is not mounted, root gets a mount that no other process can see.
    ///
    /// # Errors
    /// It is closed to this user, or the kernel has none.
    pub fn open() -> io::Result<Self> {
        let mut mounted = MOUNT_POINTS.iter().map(|point| PathBuf::from(point).join("events"));
        if let Some(events) = mounted.find(|events| fs::read_dir(events).is_ok()) {
            return Ok(Self { events, _mount: None });
        }
        let mount = detached_mount()?;
        Ok(Self { events: format!("/proc/self/fd/{}/events", mount.as_raw_fd()).into(), _mount: Some(mount) })
    }
}

fn detached_mount() -> nix::Result<OwnedFd> {
    // SAFETY: the only pointer that is not null is to a C string, and each new descriptor is ours alone.
    unsafe {
        let own = |result| Errno::result(result).map(|fd: libc::c_long| OwnedFd::from_raw_fd(fd as i32));
        let context = own(libc::syscall(libc::SYS_fsopen, c"tracefs".as_ptr(), CLOSE_ON_EXEC))?;
        let none = null::<u8>();
        Errno::result(libc::syscall(libc::SYS_fsconfig, context.as_raw_fd(), CREATE, none, none, 0))?;
        own(libc::syscall(libc::SYS_fsmount, context.as_raw_fd(), CLOSE_ON_EXEC, 0))
    }
}
