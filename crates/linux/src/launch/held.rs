//! The fork, and the child's few steps up to `execve`.
#![allow(unsafe_code)]

use super::{Child, LaunchError, find_program};
use crate::startup::{Startup, set_ignored};
use nix::errno::Errno;
use nix::sys::personality::{self, Persona};
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill};
use nix::sys::socket::{MsgFlags, send};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork};
use std::ffi::{CStr, CString, OsStr, OsString, c_char};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

/// A command to start.
#[derive(Clone, Copy, Debug, Default)]
pub struct Launch<'a> {
    /// The program and its arguments.
    pub command: &'a [OsString],
    /// Whether to turn address randomisation off.
    pub fixed_addresses: bool,
}

/// A forked process that waits just before `execve`. If this is dropped or whycpu dies, it never runs.
#[derive(Debug)]
pub struct Held {
    child: Child,
    guard: Unreleased,
    addresses_fixed: bool,
}

#[derive(Debug)]
struct Unreleased(Pid);

impl Held {
    /// Finds the program and forks.
    ///
    /// # Errors
    /// The program is missing or may not be run, or the fork failed.
    pub fn spawn(launch: &Launch) -> Result<Held, LaunchError> {
        let program = find_program(launch.command.first().map_or(OsStr::new(""), OsString::as_os_str))?;
        let randomised = launch.fixed_addresses.then(stop_randomising).flatten();
        let forked = fork_waiting(&program, launch.command);
        if let Some(persona) = randomised {
            let _ = personality::set(persona);
        }
        let (pid, channel) = forked.map_err(LaunchError::Own)?;
        let child = Child::new(pid, program, channel);
        Ok(Held { child, guard: Unreleased(pid), addresses_fixed: randomised.is_some() })
    }

    /// The id that the command will have.
    pub fn pid(&self) -> u32 {
        self.child.pid()
    }

    /// The file that it will run.
    pub fn program(&self) -> &Path {
        &self.child.program
    }

    /// Whether address randomisation is off. A default container's seccomp filter refuses that.
    pub fn addresses_fixed(&self) -> bool {
        self.addresses_fixed
    }

    /// Lets the command start, without waiting for it to.
    pub fn release(self) -> Child {
        std::mem::forget(self.guard);
        // This fails only if the process was killed meanwhile, which its status will tell.
        let _ = send(self.child.channel.as_raw_fd(), &[1], MsgFlags::MSG_NOSIGNAL);
        self.child
    }
}

impl Drop for Unreleased {
    fn drop(&mut self) {
        let _ = kill(self.0, Signal::SIGKILL);
        let _ = waitpid(self.0, None);
    }
}

/// Changes the calling thread, which a fork inherits from, and returns the state to go back to.
fn stop_randomising() -> Option<Persona> {
    personality::set(personality::get().ok()? | Persona::ADDR_NO_RANDOMIZE).ok()
}

fn fork_waiting(program: &Path, command: &[OsString]) -> io::Result<(Pid, UnixStream)> {
    let c_string = |text: &OsStr| CString::new(text.as_encoded_bytes());
    let program = c_string(program.as_os_str())?;
    let words = command.iter().map(|word| c_string(word)).collect::<Result<Vec<_>, _>>()?;
    let arguments: Vec<_> = words.iter().map(|word| word.as_ptr()).chain([std::ptr::null()]).collect();
    let (ours, theirs) = UnixStream::pair()?;
    let startup = Startup::get();
    if startup.ignored(Signal::SIGCHLD) {
        // Or the kernel would discard the command's status.
        set_ignored(Signal::SIGCHLD, false);
    }
    // No handler of ours may run in the child.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    // SAFETY: the child allocates nothing and makes only async-signal-safe calls.
    let forked = match unsafe { fork() } {
        Ok(ForkResult::Child) => {
            drop(ours);
            startup.restore();
            exec_when_released(&theirs, &program, &arguments)
        }
        Ok(ForkResult::Parent { child }) => Ok((child, ours)),
        Err(errno) => Err(errno.into()),
    };
    mask.thread_set_mask()?;
    forked
}

fn exec_when_released(mut channel: &UnixStream, program: &CStr, arguments: &[*const c_char]) -> ! {
    if channel.read_exact(&mut [0]).is_ok() {
        // SAFETY: `arguments` points to live C strings and ends with a null pointer.
        unsafe { libc::execv(program.as_ptr(), arguments.as_ptr()) };
        let _ = channel.write(&Errno::last_raw().to_ne_bytes());
    }
    // SAFETY: `_exit` runs none of the parent's destructors or exit handlers.
    unsafe { libc::_exit(125) }
}
