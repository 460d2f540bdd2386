//! Why the kernel refused an event, and what to do about it.

use super::{Attributes, Rights, Scope};
use nix::errno::Errno;

/// Why the kernel refused an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OpenError {
    /// `kernel.perf_event_paranoid` is too high for this kind of event.
    #[error("kernel.perf_event_paranoid is {level}; {}", Rights::own().remedy(*.needed))]
    Paranoid {
        /// The level in force.
        level: i32,
        /// The highest level that allows the event.
        needed: i32,
    },
    /// The target is not ours to observe, or a security policy forbids perf events.
    #[error("permission denied; {}", Rights::own().remedy_for_denial())]
    Denied,
    /// The kernel was built without perf events, or a sandbox hides them.
    #[error("this kernel or sandbox offers no perf events")]
    Absent,
    /// No PMU knows the event, or it cannot be counted in this way.
    #[error("not supported here")]
    Unsupported,
    /// The thread has ended, or the CPU is offline.
    #[error("the target is gone")]
    Gone,
    /// Each event takes a descriptor.
    #[error("too many open files; raise the limit with `ulimit -n`")]
    TooManyFiles,
    /// Anything else.
    #[error("{}", .0.desc())]
    Other(Errno),
}

impl OpenError {
    pub(super) fn new(errno: Errno, attributes: &Attributes, scope: Scope) -> OpenError {
        match errno {
            Errno::EACCES | Errno::EPERM => {
                let needed = match scope {
                    Scope::Cpu(_) | Scope::Cgroup { .. } => 0,
                    Scope::Thread { .. } if attributes.exclude_kernel() == 0 => 1,
                    Scope::Thread { .. } => 2,
                };
                // A seccomp filter answers EPERM, and the paranoid level never does.
                let level = paranoid_level().filter(|&level| level > needed && errno == Errno::EACCES);
                let level = level.filter(|_| !Rights::own().is_exempt());
                level.map_or(OpenError::Denied, |level| OpenError::Paranoid { level, needed })
            }
            Errno::ENOSYS => OpenError::Absent,
            // That is gVisor's answer. A kernel that has perf events has their setting.
            Errno::ENODEV if paranoid_level().is_none() => OpenError::Absent,
            Errno::ESRCH => OpenError::Gone,
            Errno::ENODEV if !matches!(scope, Scope::Thread { .. }) => OpenError::Gone,
            Errno::ENOENT | Errno::EINVAL | Errno::EOPNOTSUPP | Errno::ENODEV | Errno::ENXIO => {
                OpenError::Unsupported
            }
            Errno::EMFILE | Errno::ENFILE => OpenError::TooManyFiles,
            other => OpenError::Other(other),
        }
    }

    /// Whether more rights would help.
    pub fn is_permission(self) -> bool {
        matches!(self, OpenError::Paranoid { .. } | OpenError::Denied)
    }
}

/// `kernel.perf_event_paranoid`. Debian's 3 and Ubuntu's 4 forbid all events to ordinary users.
pub fn paranoid_level() -> Option<i32> {
    std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").ok()?.trim().parse().ok()
}
