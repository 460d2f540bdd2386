//! Who and where whycpu itself is.

use crate::process::Process;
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

/// Whether whycpu has `CAP_SYS_PTRACE`, with which setuid and undumpable programs can be traced too.
pub fn may_trace_anyone() -> bool {
    const CAP_SYS_PTRACE: u64 = 1 << 19;
    static ANSWER: LazyLock<bool> = LazyLock::new(|| {
        let status = Process::open(std::process::id()).and_then(|own| own.status());
        status.is_ok_and(|status| status.capabilities & CAP_SYS_PTRACE != 0)
    });
    *ANSWER
}
