//! Facts about files that the standard library gives only on Unix.

use std::fs::Metadata;
use std::path::PathBuf;

/// What the file system knows of a file besides its contents.
#[derive(Clone, Copy, Debug, Default)]
pub struct FileStatus {
    /// The id of the user who owns it, on systems that number their users.
    pub owner: Option<u32>,
    /// Its device, inode, size and change time, which differ whenever the contents may.
    pub version: Option<[u64; 5]>,
    /// Whether it is known to have lost its last name.
    pub is_deleted: bool,
}

impl From<&Metadata> for FileStatus {
    #[cfg(unix)]
    fn from(file: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        Self {
            owner: Some(file.uid()),
            version: Some([
                file.dev(),
                file.ino(),
                file.size(),
                file.ctime() as u64,
                file.ctime_nsec() as u64,
            ]),
            is_deleted: file.nlink() == 0,
        }
    }

    #[cfg(not(unix))]
    fn from(_: &Metadata) -> Self {
        Self::default()
    }
}

/// A path that a file or the kernel gives as bytes. Where paths are not bytes, they are taken as UTF-8.
pub fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    String::from_utf8_lossy(bytes).into_owned().into()
}
