//! Confined opening on Linux, where a file can be examined through an `O_PATH` handle before it is opened.

use nix::errno::Errno;
use nix::fcntl::{self, OFlag, OpenHow, ResolveFlag};
use nix::sys::stat::Mode;
use nix::sys::statfs::{self, FsType, fstatfs};
use nix::unistd::geteuid;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// Gives a handle that can be examined without opening the file.
pub const BARE: OFlag = OFlag::O_PATH.union(OFlag::O_CLOEXEC);
/// Their files look regular, but opening or mapping one can wait, or reach a device.
const KERNEL_FILE_SYSTEMS: [FsType; 4] =
    [statfs::PROC_SUPER_MAGIC, statfs::SYSFS_MAGIC, statfs::DEBUGFS_MAGIC, statfs::TRACEFS_MAGIC];

/// Opens the regular file at `path` for reading, as a process whose root folder is `root` would see it.
///
/// One of `users` chose the path, so root opens only what each of them could read as well.
pub fn open_for(users: &[u32], root: &Path, path: &Path) -> io::Result<File> {
    let root = open_root(root)?;
    let bare = resolve(&root, path)?;
    for &user in users.iter().filter(|&&user| user != 0 && geteuid().is_root()) {
        if !could_read(user, &root, &bare)? {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
    }
    open_regular(bare, |_| true)
}

/// The path without links of the `file` that was opened as `_path`, as seen from within `root`.
pub fn real_path(root: &Path, _path: &Path, file: &File) -> Option<PathBuf> {
    path_under(&open_root(root).ok()?, file)
}

/// A path that leads to the open `file`, even if that has no name or is only a bare handle.
pub fn in_proc(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

fn path_under(root: &File, file: &File) -> Option<PathBuf> {
    let (top, real) = (in_proc(root).read_link().ok()?, in_proc(file).read_link().ok()?);
    Some(Path::new("/").join(real.strip_prefix(top).ok()?))
}

fn open_root(root: &Path) -> io::Result<File> {
    Ok(fcntl::open(root, BARE | OFlag::O_DIRECTORY, Mode::empty())?.into())
}

/// Whether the file, and each folder from `root` down to it, is `user`'s own or open to everyone.
fn could_read(user: u32, root: &File, bare: &File) -> io::Result<bool> {
    let allows =
        |file: &File, bit| file.metadata().map(|status| status.uid() == user || status.mode() & bit != 0);
    let Some(real) = path_under(root, bare) else { return Ok(false) };
    for folder in real.ancestors().skip(1) {
        if !allows(&resolve(root, folder)?, libc::S_IXOTH)? {
            return Ok(false);
        }
    }
    allows(bare, libc::S_IROTH)
}

/// A bare handle on what `path` names under the folder `root`.
pub fn resolve(root: &File, path: &Path) -> io::Result<File> {
    let how =
        OpenHow::new().flags(BARE).resolve(ResolveFlag::RESOLVE_IN_ROOT | ResolveFlag::RESOLVE_NO_MAGICLINKS);
    match fcntl::openat2(root, path, how) {
        // Kernels before 5.6 and some container profiles lack the call; a rename elsewhere can foil it.
        Err(Errno::ENOSYS | Errno::EPERM | Errno::EAGAIN) => resolve_stepwise(root, path),
        other => Ok(other?.into()),
    }
}

/// Opens a bare handle for reading, once it is known to be the `expected` regular file.
pub fn open_regular(bare: File, expected: impl Fn(&fs::Metadata) -> bool) -> io::Result<File> {
    let metadata = bare.metadata()?;
    let is_kernels = KERNEL_FILE_SYSTEMS.contains(&fstatfs(&bare)?.filesystem_type());
    if !metadata.is_file() || is_kernels || !expected(&metadata) {
        return Err(io::Error::new(io::ErrorKind::NotFound, "another file has taken its place"));
    }
    // Or a lease that its owner holds would keep us waiting.
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(in_proc(&bare))
}

/// Does what `RESOLVE_IN_ROOT` does, one name at a time. A link is only ever read as text, so none is magic.
fn resolve_stepwise(root: &File, path: &Path) -> io::Result<File> {
    /// The kernel's own limit.
    const MAX_LINKS: usize = 40;
    let steps =
        |path: &Path| path.components().rev().map(|step| step.as_os_str().to_owned()).collect::<Vec<_>>();
    // `..` leads back along this chain, so a folder that is moved meanwhile cannot lead out of the root.
    let mut chain = Vec::<File>::new();
    let (mut remaining, mut links) = (steps(path), 0);
    while let Some(step) = remaining.pop() {
        match step.as_encoded_bytes() {
            b"/" => chain.clear(),
            b"." => {}
            b".." => drop(chain.pop()),
            _ => {
                let folder = chain.last().unwrap_or(root);
                let next =
                    File::from(fcntl::openat(folder, &*step, BARE | OFlag::O_NOFOLLOW, Mode::empty())?);
                if !next.metadata()?.is_symlink() {
                    chain.push(next);
                } else if links == MAX_LINKS {
                    return Err(Errno::ELOOP.into());
                } else {
                    links += 1;
                    remaining.extend(steps(Path::new(&fcntl::readlinkat(&next, "")?)));
                }
            }
        }
    }
    chain.pop().map_or_else(|| root.try_clone(), Ok)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::symlink;

    #[test]
    fn without_openat2_links_lead_where_they_do_with_it() {
        let outer = tempfile::tempdir().unwrap();
        let root = outer.path().join("root");
        fs::create_dir_all(root.join("a/b")).unwrap();
        fs::write(outer.path().join("outside"), "").unwrap();
        fs::write(root.join("a/file"), "").unwrap();
        let links = [("a/b/up", "../file"), ("absolute", "/a/b/up"), ("deep", "a/b"), ("loop", "loop")];
        for (link, target) in links.into_iter().chain([("out", "../outside"), ("over", "../../a/file")]) {
            symlink(target, root.join(link)).unwrap();
        }
        let root = open_root(&root).unwrap();
        let found =
            |path| resolve_stepwise(&root, Path::new(path)).ok().and_then(|file| path_under(&root, &file));
        for path in ["/a/b/up", "/absolute", "/deep/../file", "/over", "/../a/./file"] {
            assert_eq!(found(path), Some("/a/file".into()), "{path}");
        }
        assert_eq!(["/loop", "/out", "/a/file/x"].map(found), [None, None, None]);
    }
}
