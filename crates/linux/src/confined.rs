//! Files and folders that another user may have laid out to mislead us.

use nix::errno::Errno;
use nix::fcntl::{self, OFlag, OpenHow, ResolveFlag};
use nix::sys::stat::Mode;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Component, Path};

/// Gives a handle that can be examined without opening the file.
pub(crate) const BARE: OFlag = OFlag::O_PATH.union(OFlag::O_CLOEXEC);

/// Opens the regular file at `path` for reading, as a process whose root folder is `root` would see it.
///
/// No link leads out of `root`. A FIFO or a device is refused without being opened.
pub fn open(root: &Path, path: &Path) -> io::Result<File> {
    let root = fcntl::open(root, BARE | OFlag::O_DIRECTORY, Mode::empty())?;
    open_regular(resolve(root.into(), path)?, |_| true)
}

/// A bare handle on what `path` names under the folder `root`.
pub(crate) fn resolve(root: File, path: &Path) -> io::Result<File> {
    let how =
        OpenHow::new().flags(BARE).resolve(ResolveFlag::RESOLVE_IN_ROOT | ResolveFlag::RESOLVE_NO_MAGICLINKS);
    Ok(File::from(match fcntl::openat2(&root, path, how) {
        // Kernels before 5.6 and some container profiles lack the call; a rename elsewhere can foil it.
        Err(Errno::ENOSYS | Errno::EPERM | Errno::EAGAIN) => locate_without_links(root.into(), path)?,
        other => other?,
    }))
}

/// Opens a bare handle for reading, once it is known to be the `expected` regular file.
pub(crate) fn open_regular(bare: File, expected: impl Fn(&fs::Metadata) -> bool) -> io::Result<File> {
    let metadata = bare.metadata()?;
    if !metadata.is_file() || !expected(&metadata) {
        return Err(io::Error::new(io::ErrorKind::NotFound, "another file has taken its place"));
    }
    File::open(format!("/proc/self/fd/{}", bare.as_raw_fd()))
}

fn locate_without_links(root: OwnedFd, path: &Path) -> nix::Result<OwnedFd> {
    path.components().try_fold(root, |folder, component| match component {
        Component::Normal(name) => fcntl::openat(&folder, name, BARE | OFlag::O_NOFOLLOW, Mode::empty()),
        Component::ParentDir => Err(Errno::EXDEV),
        _ => Ok(folder),
    })
}

/// Makes the folder `path` if it is missing. Refuses one that another user could have filled or redirected.
pub fn private_folder(path: &Path) -> io::Result<()> {
    let us = crate::identity::user();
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

#[cfg(test)]
mod tests {
    use super::*;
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

        assert_eq!(io::read_to_string(open(&root, Path::new("/inside")).unwrap()).unwrap(), "inside");
        for refused in ["/link", "/../outside", "/fifo", "/"] {
            assert!(open(&root, Path::new(refused)).is_err(), "{refused}");
        }
    }
}
