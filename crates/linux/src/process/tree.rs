//! All processes, and who descends from whom.

use super::Process;
use nix::dir::Dir;
use std::collections::{HashMap, HashSet};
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
        Ok(Identity { pid: self.pid, started_ns: self.stat()?.started_ns })
    }

    /// The ids of its children, their children and so on, parents first. whycpu itself is left out.
    pub fn descendants(&self) -> Vec<u32> {
        let mut by_parent = None;
        let mut children_of = |process: &Process| {
            let threads = process.threads().unwrap_or_default();
            // Each thread lists its own children, so with many threads one look at all processes is cheaper.
            if threads.len() > 200 || !Path::new("/proc/thread-self/children").exists() {
                return by_parent
                    .get_or_insert_with(children_by_parent)
                    .remove(&process.pid)
                    .unwrap_or_default();
            }
            let lists = threads.iter().filter_map(|&tid| process.read_thread(tid, "children").ok());
            lists.collect::<String>().split_ascii_whitespace().filter_map(|pid| pid.parse().ok()).collect()
        };
        let mut seen = HashSet::from([self.pid, std::process::id()]);
        let mut found: Vec<u32> = children_of(self).into_iter().filter(|&pid| seen.insert(pid)).collect();
        let mut next = 0;
        while let Some(&pid) = found.get(next) {
            let children = Process::open(pid).map(|child| children_of(&child)).unwrap_or_default();
            found.extend(children.into_iter().filter(|&pid| seen.insert(pid)));
            next += 1;
        }
        found
    }
}

fn children_by_parent() -> HashMap<u32, Vec<u32>> {
    let mut children: HashMap<u32, Vec<u32>> = HashMap::new();
    for pid in all_pids().unwrap_or_default() {
        if let Ok(stat) = Process::open(pid).and_then(|process| process.stat()) {
            children.entry(stat.parent).or_default().push(pid);
        }
    }
    children
}
