//! All processes, and who descends from whom.

use super::Process;
use nix::dir::Dir;
use std::collections::HashSet;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

/// Names a process for good, without holding a file descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    /// Its id.
    pub pid: u32,
    /// When it started, which tells it from a later process with the same id.
    pub started_ns: u64,
}

impl Identity {
    /// The process, unless it is gone.
    pub fn open(self) -> Option<Process> {
        Process::open(self.pid).ok().filter(|process| process.identity().ok() == Some(self))
    }
}

/// The id of every process that can be seen from here.
pub fn all_pids() -> io::Result<Vec<u32>> {
    numbered_entries(std::fs::File::open("/proc")?.into())
}

pub(super) fn numbered_entries(folder: OwnedFd) -> io::Result<Vec<u32>> {
    let entries = Dir::from_fd(folder)?.into_iter().map_while(Result::ok);
    Ok(entries.filter_map(|entry| entry.file_name().to_str().ok()?.parse().ok()).collect())
}

impl Process {
    /// Its identity.
    pub fn identity(&self) -> io::Result<Identity> {
        // The process's own file would add up all its threads.
        Ok(Identity { pid: self.pid, started_ns: self.thread_stat(self.pid)?.started_ns })
    }

    /// The ids of its children. whycpu itself is left out.
    pub fn children(&self) -> Vec<u32> {
        // Each thread lists its own children, so with many threads a look at every process is cheaper.
        let scans_all = self.thread_stat(self.pid).is_ok_and(|stat| stat.threads > 500)
            || !Path::new("/proc/thread-self/children").exists();
        let mut children: Vec<u32> = if scans_all {
            let parent_of = |pid| Some(Process::open(pid).ok()?.thread_stat(pid).ok()?.parent);
            all_pids().into_iter().flatten().filter(|&pid| parent_of(pid) == Some(self.pid)).collect()
        } else {
            let threads = self.threads().unwrap_or_default();
            let lists = threads.iter().filter_map(|&tid| self.read_thread(tid, "children").ok());
            lists.collect::<String>().split_ascii_whitespace().filter_map(|pid| pid.parse().ok()).collect()
        };
        children.retain(|&pid| pid != std::process::id());
        children
    }

    /// Whether it has one address space with the process `other`, as a parent has with its child in `vfork`.
    #[allow(unsafe_code)]
    pub fn shares_memory_with(&self, other: u32) -> bool {
        const KCMP_VM: i32 = 1;
        // SAFETY: the call takes no pointers.
        unsafe { libc::syscall(libc::SYS_kcmp, self.pid, other, KCMP_VM, 0, 0) == 0 }
    }

    /// The ids of its children, their children and so on, parents first. whycpu itself is left out.
    pub fn descendants(&self) -> Vec<u32> {
        let mut found = self.children();
        let mut seen: HashSet<u32> = found.iter().copied().chain([self.pid]).collect();
        let mut next = 0;
        while let Some(&pid) = found.get(next) {
            let children = Process::open(pid).map(|child| child.children()).unwrap_or_default();
            found.extend(children.into_iter().filter(|&pid| seen.insert(pid)));
            next += 1;
        }
        found
    }
}
