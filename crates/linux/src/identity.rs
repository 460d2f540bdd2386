//! Who and where whycpu itself is.

use crate::process::{Process, Status};
use nix::unistd::{AccessFlags, access, geteuid};
use std::path::Path;
use std::sync::LazyLock;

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

static OWN_STATUS: LazyLock<Option<Status>> =
    LazyLock::new(|| Process::open(std::process::id()).and_then(|own| own.status()).ok());

/// Whether whycpu has `CAP_SYS_PTRACE`, with which setuid and undumpable programs can be traced too.
pub fn may_trace_anyone() -> bool {
    const CAP_SYS_PTRACE: u64 = 1 << 19;
    OWN_STATUS.as_ref().is_some_and(|status| status.capabilities & CAP_SYS_PTRACE != 0)
}

/// Whether the kernel shows whycpu the seccomp filters of others.
pub fn may_read_filters() -> bool {
    const CAP_SYS_ADMIN: u64 = 1 << 21;
    OWN_STATUS.as_ref().is_some_and(|status| status.capabilities & CAP_SYS_ADMIN != 0 && !status.seccomp)
}
