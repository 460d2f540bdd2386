//! Who and where whycpu itself is.

use nix::unistd::{AccessFlags, access, geteuid};
use std::path::Path;

/// The effective user id.
pub fn user() -> u32 {
    geteuid().as_raw()
}

/// Whether this user may write to the existing file at `path`.
pub fn may_write(path: &Path) -> bool {
    access(path, AccessFlags::W_OK).is_ok()
}

/// The machine's name, or nothing if the kernel does not tell.
pub fn host_name() -> String {
    nix::sys::utsname::uname()
        .map(|names| names.nodename().to_string_lossy().into_owned())
        .unwrap_or_default()
}
