//! Confined opening by path alone, for systems that cannot examine a file without opening it.
//!
//! It refuses more than Linux's does: any link that leaves the root, and for root any path of another user's choice.

use std::fs::File;
use std::io;
use std::path::{Component, Path, PathBuf};

/// Opens the regular file at `path` under `root` for reading. One of `users` chose the path.
pub fn open_for(users: &[u32], root: &Path, path: &Path) -> io::Result<File> {
    if is_privileged() && users.iter().any(|&user| user != 0) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let real = resolve(root, path)?;
    if real.is_file() { File::open(real) } else { Err(io::ErrorKind::NotFound.into()) }
}

/// The path without links of the `_file` that was opened as `path`, as seen from within `root`.
pub fn real_path(root: &Path, path: &Path, _file: &File) -> Option<PathBuf> {
    let real = resolve(root, path).ok()?;
    if root == Path::new("/") {
        return Some(real);
    }
    Some(Path::new("/").join(real.strip_prefix(root.canonicalize().ok()?).ok()?))
}

fn resolve(root: &Path, path: &Path) -> io::Result<PathBuf> {
    // On Windows, `/` is only one of the drives.
    if root == Path::new("/") {
        return path.canonicalize();
    }
    let root = root.canonicalize()?;
    let steps = path.components().filter(|step| !matches!(step, Component::Prefix(_) | Component::RootDir));
    let real = root.join(steps.collect::<PathBuf>()).canonicalize()?;
    if real.starts_with(&root) { Ok(real) } else { Err(io::ErrorKind::NotFound.into()) }
}

fn is_privileged() -> bool {
    #[cfg(unix)]
    return nix::unistd::geteuid().is_root();
    #[cfg(not(unix))]
    false
}
