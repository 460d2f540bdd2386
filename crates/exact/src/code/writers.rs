//! The descriptors through which followed processes can change code without a call that names its address.
//!
//! A private mapping shows what is written to its file, and /proc/PID/mem writes even to read-only pages. Code
//! that is exposed in one of these ways checks itself as it runs, which is slower.

use rustc_hash::{FxHashMap, FxHashSet};
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use whycpu_linux::process::{Mapping, Process};

/// Fewer files than this are not worth looking for the closed ones among.
const FEW_FILES: usize = 1024;

/// A file, by its inode and name. Devices do not tell: btrfs and overlayfs give one file two.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FileKey(u64, Option<OsString>);

/// Code that may change from now on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exposed {
    File(FileKey),
    /// All that of the process with this id, as the opener knows it.
    Memory(u32),
}

#[derive(Default)]
pub struct Writers {
    /// The thread and descriptor by which each file was last opened for writing.
    opened: FxHashMap<FileKey, (u32, u32)>,
    /// How many of those were left when the closed ones were last dropped.
    kept: usize,
    /// The files whose code has run without checks.
    trusted: FxHashSet<FileKey>,
}

impl FileKey {
    pub fn of(mapping: &Mapping) -> Self {
        Self(mapping.inode, mapping.path.file_name().map(Into::into))
    }

    /// That of a regular file that is open, and its path.
    fn behind(tid: u32, fd: u32) -> Option<(Self, PathBuf)> {
        let link = format!("/proc/{tid}/fd/{fd}");
        let mut file = Mapping {
            inode: std::fs::metadata(&link).ok().filter(|file| file.is_file())?.ino(),
            ..Mapping::default()
        };
        file.set_path(std::fs::read_link(link).ok()?.as_os_str().as_encoded_bytes());
        Some((Self::of(&file), file.path))
    }

    /// Whether thread `tid` still has it as `fd`, or mapped so that stores reach it.
    fn is_held(&self, (tid, fd): (u32, u32)) -> bool {
        let is_mapped =
            |maps: Vec<Mapping>| maps.iter().any(|mapping| mapping.shared && Self::of(mapping) == *self);
        Self::behind(tid, fd).is_some_and(|(key, _)| key == *self)
            || Process::open(tid).and_then(|process| process.maps()).is_ok_and(is_mapped)
    }
}

impl Writers {
    /// Notes that thread `tid` can write to `fd`, and tells what code that has run this exposes.
    pub fn note(&mut self, tid: u32, fd: u32) -> Option<Exposed> {
        let (key, path) = FileKey::behind(tid, fd)?;
        if let Some(rest) = path.strip_prefix("/proc").ok().filter(|rest| rest.ends_with("mem")) {
            return rest.iter().next()?.to_str()?.parse().ok().map(Exposed::Memory);
        }
        if self.opened.len() > FEW_FILES + 2 * self.kept {
            self.opened
                .retain(|key, &mut (tid, fd)| FileKey::behind(tid, fd).is_some_and(|(now, _)| now == *key));
            self.kept = self.opened.len();
        }
        self.opened.insert(key.clone(), (tid, fd));
        self.trusted.contains(&key).then_some(Exposed::File(key))
    }

    /// The same for all that `process` has open.
    pub fn note_all(&mut self, process: &Process) -> Vec<Exposed> {
        // The link's own mode tells how the file was opened.
        let can_write = |fd: &u32| {
            let link = std::fs::symlink_metadata(format!("/proc/{}/fd/{fd}", process.pid()));
            link.is_ok_and(|link| link.mode() & libc::S_IWUSR != 0)
        };
        process
            .descriptors()
            .into_iter()
            .filter(can_write)
            .filter_map(|fd| self.note(process.pid(), fd))
            .collect()
    }

    /// Whether the file behind `mapping` is closed to writers. If so, [`Self::note`] tells when that ends.
    pub fn trust(&mut self, mapping: &Mapping) -> bool {
        let key = FileKey::of(mapping);
        // A memfd is born open.
        let is_open = mapping.path.as_os_str().as_encoded_bytes().starts_with(b"/memfd:")
            || self.opened.get(&key).is_some_and(|&holder| key.is_held(holder));
        if !is_open {
            self.trusted.insert(key);
        }
        !is_open
    }
}
