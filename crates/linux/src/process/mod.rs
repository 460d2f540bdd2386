//! Live processes, as /proc shows them.
//!
//! A [`Process`] holds its /proc folder open. The kernel ties that folder to the process and not to its
//! number, so once the process is gone every read fails, even if another process gets the same PID.

mod blocked;
mod descriptors;
mod files;
mod limits;
mod live;
mod maps;
mod memory;
mod names;
mod sandbox;
mod stat;
mod status;
mod tree;

pub use blocked::{BlockedCall, ThreadProbe};
pub use descriptors::{OpenFile, file_lock_holder};
pub use files::open_by_path;
pub use limits::Limit;
pub use memory::{Memory, read_stack, write_stack};
pub use names::NAME_BYTES;
pub use stat::{SchedStat, Stat, State, tick_ns};
pub use status::{Signals, Status};
pub use tree::{Identity, all_pids};
pub use whycpu_os::process::Mapping;

use nix::fcntl::{OFlag, openat, readlinkat};
use nix::sys::stat::Mode;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

/// One process, never mistaken for a later one with the same PID. It costs one file descriptor.
#[derive(Debug)]
pub struct Process {
    pid: u32,
    folder: OwnedFd,
}

impl Process {
    /// The process that has `pid` now.
    pub fn open(pid: u32) -> io::Result<Self> {
        let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
        Ok(Self { pid, folder: nix::fcntl::open(format!("/proc/{pid}").as_str(), flags, Mode::empty())? })
    }

    /// Its id.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Another handle on the same process.
    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self { pid: self.pid, folder: self.folder.try_clone()? })
    }

    /// Fails unless whycpu could open `count` more files.
    pub fn check_spare_files(&self, count: usize) -> io::Result<()> {
        (0..count).map(|_| self.folder.try_clone()).collect::<io::Result<Vec<_>>>().map(drop)
    }

    /// Whether any of its threads has yet to exit.
    pub fn is_alive(&self) -> bool {
        self.stat().is_ok_and(|stat| !stat.has_exited())
    }

    /// The ids of its threads.
    pub fn threads(&self) -> io::Result<Vec<u32>> {
        let folder = self.open_entry("task", OFlag::O_DIRECTORY)?;
        tree::numbered_entries(folder.into())
    }

    /// The name of its main thread, which the kernel cuts to 15 bytes.
    pub fn name(&self) -> io::Result<String> {
        self.thread_name(self.pid)
    }

    /// The name of one thread.
    pub fn thread_name(&self, tid: u32) -> io::Result<String> {
        let mut name = self.read_thread(tid, "comm")?;
        name.pop();
        Ok(name)
    }

    /// Its command line. A kernel thread has none.
    pub fn arguments(&self) -> io::Result<Vec<OsString>> {
        let bytes = self.read_bytes(&self.live_entry("cmdline"))?;
        let words = bytes.split_inclusive(|&byte| byte == 0);
        Ok(words.map(|word| OsString::from_vec(word.strip_suffix(&[0]).unwrap_or(word).to_vec())).collect())
    }

    /// The path of its executable, which ends in ` (deleted)` if that was removed or replaced.
    pub fn executable_path(&self) -> io::Result<PathBuf> {
        self.link(&self.live_entry("exe"))
    }

    /// The target of a link in its folder, such as `fd/3` or `ns/pid`.
    pub fn link(&self, entry: &str) -> io::Result<PathBuf> {
        Ok(readlinkat(&self.folder, entry)?.into())
    }

    /// A value from the auxiliary vector that it was started with, such as `libc::AT_ENTRY`.
    pub fn auxiliary_value(&self, key: u64) -> io::Result<Option<u64>> {
        let bytes = self.read_bytes(&self.live_entry("auxv"))?;
        let mut pairs = bytes.as_chunks::<8>().0.as_chunks::<2>().0.iter();
        Ok(pairs
            .find(|[name, _]| u64::from_ne_bytes(*name) == key)
            .map(|[_, value]| u64::from_ne_bytes(*value)))
    }

    /// The text of a file in its folder, such as `cgroup`.
    pub fn read(&self, entry: &str) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&self.read_bytes(entry)?).into_owned())
    }

    /// The text of a file in a thread's folder, such as `wchan`.
    pub fn read_thread(&self, tid: u32, entry: &str) -> io::Result<String> {
        self.read(&format!("task/{tid}/{entry}"))
    }

    /// What `parse` makes of a thread's file of one line. The kernel hands that over in one read.
    fn parse_line<T>(&self, tid: u32, entry: &str, parse: impl FnOnce(&str) -> Option<T>) -> io::Result<T> {
        let mut line = [0; 2048];
        let length = self.open_entry(&format!("task/{tid}/{entry}"), OFlag::O_RDONLY)?.read(&mut line)?;
        parse(&String::from_utf8_lossy(&line[..length])).ok_or_else(|| malformed(entry))
    }

    fn read_bytes(&self, entry: &str) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(2048);
        // `take` keeps `read_to_end` from asking for the size, which /proc does not know.
        self.open_entry(entry, OFlag::O_RDONLY)?.take(u64::MAX).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn open_entry(&self, entry: &str, flags: OFlag) -> io::Result<File> {
        Ok(openat(&self.folder, entry, flags | OFlag::O_CLOEXEC, Mode::empty())?.into())
    }

    /// Where to find an entry that describes the address space. A main thread that has exited ahead of the
    /// others no longer shows those.
    fn live_entry(&self, entry: &str) -> String {
        let has_memory = |folder: &str| self.link(&format!("{folder}exe")).is_ok();
        if has_memory("") {
            return entry.to_owned();
        }
        let mut folders = self.threads().into_iter().flatten().take(4).map(|tid| format!("task/{tid}/"));
        folders.find(|folder| has_memory(folder)).unwrap_or_default() + entry
    }
}

/// A process's root folder. Where that is whycpu's own, the path outlasts the process.
pub fn root_of(pid: u32) -> PathBuf {
    let theirs = PathBuf::from(format!("/proc/{pid}/root"));
    let namespace = |process: &str| std::fs::read_link(format!("/proc/{process}/ns/mnt")).ok();
    let is_ours = theirs.read_link().is_ok_and(|root| root.as_os_str() == "/")
        && namespace(&pid.to_string()) == namespace("self");
    if is_ours { "/".into() } else { theirs }
}

fn malformed(entry: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("{entry} in /proc has an unknown form"))
}

#[cfg(test)]
mod tests;
