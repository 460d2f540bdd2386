//! Opening a process's files: also in a container, also deleted ones, and without trusting its paths.
//!
//! Every candidate is first opened as a bare path and examined, so that a device or a pipe put in a file's
//! place is never really opened.

use super::{Mapping, Process};
use crate::identity;
use nix::sys::stat::{Mode, makedev};
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use whycpu_os::confined::linux::{BARE, in_proc, open_regular, resolve};

impl Process {
    /// Its executable, even if deleted.
    pub fn open_executable(&self) -> io::Result<File> {
        open_regular(self.open_entry(&self.live_entry("exe"), BARE)?, |_| true)
    }

    /// A mapping of no addresses that stands for its executable, and that [`Self::open_mapped`] opens.
    pub fn executable_file(&self) -> io::Result<Mapping> {
        let file = self.open_executable()?;
        let mut mapping = Mapping { inode: file.metadata()?.ino(), ..Mapping::default() };
        mapping.set_path(in_proc(&file).read_link()?.as_os_str().as_encoded_bytes());
        Ok(mapping)
    }

    /// The run-time address at which its executable begins.
    pub fn entry_point(&self) -> Option<u64> {
        self.auxiliary_value(libc::AT_ENTRY).ok()?
    }

    /// The very file behind `mapping`, never another that has taken its path.
    ///
    /// Without `CAP_SYS_ADMIN` or `CAP_CHECKPOINT_RESTORE`, a deleted library is out of reach.
    pub fn open_mapped(&self, mapping: &Mapping) -> io::Result<File> {
        let same_inode = |file: &Metadata| file.ino() == mapping.inode;
        let by_address = format!("map_files/{:x}-{:x}", mapping.start, mapping.end);
        (self.open_entry(&by_address, BARE).and_then(|path| open_regular(path, same_inode)))
            .or_else(|_| open_regular(self.resolve(&mapping.path)?, |file| may_be_of(mapping, file)))
            .or_else(|_| open_regular(self.open_entry(&self.live_entry("exe"), BARE)?, same_inode))
            .or_else(|_| open_by_path(mapping))
    }

    fn resolve(&self, path: &Path) -> io::Result<File> {
        resolve(&self.open_entry(&self.live_entry("root"), BARE)?, path)
    }
}

/// The file behind `mapping`, by its path as whycpu sees it. This outlasts the process.
pub fn open_by_path(mapping: &Mapping) -> io::Result<File> {
    let path = nix::fcntl::open(&mapping.path, BARE, Mode::empty())?;
    open_regular(path.into(), |file| may_be_of(mapping, file))
}

/// A target can pick an inode's number, and so lead root to a private file. But btrfs and overlayfs give
/// one file two device numbers, so the device has to match only for such a file.
fn may_be_of(mapping: &Mapping, file: &Metadata) -> bool {
    let is_private = identity::user() == 0 && file.mode() & libc::S_IROTH == 0;
    let device = makedev(mapping.device.0.into(), mapping.device.1.into());
    file.ino() == mapping.inode && (file.dev() == device || !is_private)
}
