//! The descriptors through which followed processes can change code without a call that names its address.
//!
//! A private mapping shows what is written to its file, and /proc/PID/mem writes even to read-only pages. Code
//! that is exposed in one of these ways checks itself as it runs, which is slower.

use rustc_hash::{FxHashMap, FxHashSet};
use std::os::unix::fs::MetadataExt;
use whycpu_linux::process::{Mapping, Process};

/// How many files are remembered as opened, and how many openers of each.
const MAX_FILES: usize = 1 << 16;
const MAX_OPENERS: usize = 8;

/// Code that may change from now on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exposed {
    /// The code of the file with this inode. The device is ignored, since btrfs and overlayfs give one file two, and
    /// mistaking another file for this one only costs time.
    File(u64),
    /// All code of the process with this id, in the opener's PID namespace.
    Memory(u32),
}

#[derive(Default)]
pub struct Writers {
    /// By inode, the threads that have opened a file for writing.
    openers: FxHashMap<u64, Vec<u32>>,
    /// The inodes whose code has run without checks.
    trusted: FxHashSet<u64>,
}

impl Writers {
    /// Notes that thread `tid` can write to `fd`, and tells what code that has run this exposes.
    pub fn note(&mut self, tid: u32, fd: u32) -> Option<Exposed> {
        let inode = inode_behind(tid, fd)?;
        let path = std::fs::read_link(format!("/proc/{tid}/fd/{fd}")).ok()?;
        if let Some(rest) = path.strip_prefix("/proc").ok().filter(|rest| rest.ends_with("mem")) {
            return rest.iter().next()?.to_str()?.parse().ok().map(Exposed::Memory);
        }
        if self.openers.len() == MAX_FILES {
            self.openers = self.openers.drain().take(MAX_FILES / 2).collect();
        }
        let openers = self.openers.entry(inode).or_default();
        if !openers.contains(&tid) && openers.len() < MAX_OPENERS {
            openers.push(tid);
        }
        self.trusted.contains(&inode).then_some(Exposed::File(inode))
    }

    /// Calls [`Self::note`] for each descriptor that `process` has open for writing.
    pub fn note_all(&mut self, process: &Process) -> Vec<Exposed> {
        writable(process).filter_map(|fd| self.note(process.pid(), fd)).collect()
    }

    /// Whether the file behind a `mapping` of `process` is closed to writers. If so, [`Self::note`] tells when that ends.
    pub fn trust(&mut self, process: &Process, mapping: &Mapping) -> bool {
        let is_held = |openers: &Vec<u32>| {
            let mut holders = openers.iter().copied().chain([process.pid()]).flat_map(Process::open);
            holders.any(|holder| can_write(&holder, mapping.inode))
        };
        // A memfd is born open.
        let is_open = mapping.path.as_os_str().as_encoded_bytes().starts_with(b"/memfd:")
            || self.openers.get(&mapping.inode).is_some_and(is_held);
        if !is_open {
            self.trusted.insert(mapping.inode);
        }
        !is_open
    }
}

fn inode_behind(tid: u32, fd: u32) -> Option<u64> {
    std::fs::metadata(format!("/proc/{tid}/fd/{fd}"))
        .ok()
        .filter(|file| file.is_file())
        .map(|file| file.ino())
}

/// The descriptors that `process` has opened for writing, which the mode of each one's link tells.
fn writable(process: &Process) -> impl Iterator<Item = u32> {
    process.descriptors().into_iter().filter(|fd| {
        let link = std::fs::symlink_metadata(format!("/proc/{}/fd/{fd}", process.pid()));
        link.is_ok_and(|link| link.mode() & libc::S_IWUSR != 0)
    })
}

/// Whether `process` has the file with `inode` open for writing, or mapped so that stores can reach it.
fn can_write(process: &Process, inode: u64) -> bool {
    writable(process).any(|fd| inode_behind(process.pid(), fd) == Some(inode))
        || process
            .maps()
            .is_ok_and(|maps| maps.iter().any(|mapping| mapping.shared && mapping.inode == inode))
}
