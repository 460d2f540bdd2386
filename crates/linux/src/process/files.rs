//! Opening a process's files: also in a container, also deleted ones, and without trusting its paths.
//!
//! Every candidate is first opened as a bare path and examined, so that a device or a pipe put in a file's
//! place is never really opened.

use super::{Mapping, Process};
use crate::confined::{self, BARE, open_regular};
use nix::sys::stat::Mode;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

impl Process {
    /// Its executable, even if deleted.
    pub fn open_executable(&self) -> io::Result<File> {
        open_regular(self.open_entry(&self.live_entry("exe"), BARE)?, |_| true)
    }

    /// The very file behind `mapping`, never another that has taken its path.
    ///
    /// Without `CAP_SYS_ADMIN` or `CAP_CHECKPOINT_RESTORE`, a deleted library is out of reach.
    pub fn open_mapped(&self, mapping: &Mapping) -> io::Result<File> {
        let same_file = |file: &Metadata| file.ino() == mapping.inode;
        let by_address = format!("map_files/{:x}-{:x}", mapping.start, mapping.end);
        (self.open_entry(&by_address, BARE).and_then(|path| open_regular(path, same_file)))
            .or_else(|_| open_regular(self.resolve(&mapping.path)?, same_file))
            .or_else(|_| open_regular(self.open_entry(&self.live_entry("exe"), BARE)?, same_file))
            .or_else(|_| mapping.open_by_path())
    }

    /// The regular file that `path` names under the process's own root folder. Links cannot lead out of it.
    ///
    /// The process may lack the right to read that file, so use it only if its contents prove it to be the
    /// right one, as a build id does.
    pub fn open_in_root(&self, path: &Path) -> io::Result<File> {
        open_regular(self.resolve(path)?, |_| true)
    }

    /// Like [`Self::open_in_root`], for a file that the process wrote, such as a perf map: its user must own it.
    pub fn open_own_file(&self, path: &Path) -> io::Result<File> {
        let uid = self.status()?.uid;
        open_regular(self.resolve(path)?, |file| file.uid() == uid)
    }

    fn resolve(&self, path: &Path) -> io::Result<File> {
        confined::resolve(self.open_entry(&self.live_entry("root"), BARE)?, path)
    }
}

impl Mapping {
    /// The file behind it, by its path as whycpu sees it. This outlasts the process.
    pub fn open_by_path(&self) -> io::Result<File> {
        let path = nix::fcntl::open(&self.path, BARE, Mode::empty())?;
        open_regular(path.into(), |file| file.ino() == self.inode)
    }
}
