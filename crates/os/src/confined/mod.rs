//! Files and folders that another user may have laid out to mislead us.

#[cfg(target_os = "linux")]
pub mod linux;
#[cfg(any(not(target_os = "linux"), test))]
mod portable;

#[cfg(target_os = "linux")]
pub use linux::{open_for, real_path};
#[cfg(not(target_os = "linux"))]
pub use portable::{open_for, real_path};

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

/// Opens the regular file at `path` for reading, as a process whose root folder is `root` would see it.
///
/// No link leads out of `root`. A FIFO, a device or a file of the kernel's is refused without being opened.
pub fn open(root: &Path, path: &Path) -> io::Result<File> {
    open_for(&[], root, path)
}

/// A process's root folder, kept in reach after the process and its container have ended.
#[derive(Debug)]
pub struct HeldRoot {
    path: PathBuf,
    _folder: Option<File>,
}

impl HeldRoot {
    /// Holds `root` open, unless it is our own.
    pub fn new(root: &Path) -> Self {
        #[cfg(target_os = "linux")]
        if root != Path::new("/")
            && let Ok(folder) = File::open(root)
        {
            return Self { path: linux::in_proc(&folder), _folder: Some(folder) };
        }
        Self { path: root.to_owned(), _folder: None }
    }

    /// A path to the folder, which holds as long as this value lives.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

/// Makes the folder `path` if it is missing. Refuses one that another user could have filled or redirected.
#[cfg(unix)]
pub fn private_folder(path: &Path) -> io::Result<()> {
    use std::fs;
    use std::os::unix::fs::{DirBuilderExt, MetadataExt};
    let us = nix::unistd::geteuid().as_raw();
    let is_foreign = |status: fs::Metadata| status.uid() != us && status.uid() != 0;
    let is_misled = || {
        path.ancestors().any(|part| {
            fs::symlink_metadata(part).is_ok_and(is_foreign) || fs::metadata(part).is_ok_and(is_foreign)
        })
    };
    if !is_misled() {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        if !is_misled() && fs::metadata(path)?.mode() & 0o022 == 0 {
            return Ok(());
        }
    }
    Err(io::Error::new(io::ErrorKind::PermissionDenied, "another user can write there"))
}

/// Refuses every folder: who else can write there is not known on this system.
#[cfg(not(unix))]
pub fn private_folder(_path: &Path) -> io::Result<()> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "cannot tell who else can write there"))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use nix::sys::stat::Mode;
    use std::fs;
    use std::os::unix::fs::symlink;

    #[test]
    fn only_regular_files_inside_the_root_open() {
        let outer = tempfile::tempdir().unwrap();
        let root = outer.path().join("root");
        fs::create_dir(&root).unwrap();
        fs::write(outer.path().join("outside"), "outside").unwrap();
        fs::write(root.join("inside"), "inside").unwrap();
        symlink(outer.path().join("outside"), root.join("link")).unwrap();
        nix::unistd::mkfifo(&root.join("fifo"), Mode::S_IRWXU).unwrap();

        symlink("inside", root.join("alias")).unwrap();

        for (open_for, real_path) in
            [linux::open_for, portable::open_for].into_iter().zip([linux::real_path, portable::real_path])
        {
            let file = open_for(&[], &root, Path::new("/alias")).unwrap();
            assert_eq!(real_path(&root, Path::new("/alias"), &file), Some("/inside".into()));
            assert_eq!(io::read_to_string(file).unwrap(), "inside");
            for refused in ["/link", "/../outside", "/fifo", "/"] {
                assert!(open_for(&[], &root, Path::new(refused)).is_err(), "{refused}");
            }
        }
        assert!(open(Path::new("/"), Path::new("/proc/version")).is_err());
    }
}
