//! What whycpu lacks for a perf event, and the way to get it.

use super::paranoid_level;
use crate::process::Process;
use std::fs;

const CAP_SYS_ADMIN: u64 = 1 << 21;
const CAP_PERFMON: u64 = 1 << 38;
/// Debian's and Ubuntu's kernels have a check of their own from this level on, which only `CAP_SYS_ADMIN` passes.
const PATCHED_LEVEL: i32 = 3;

/// Who whycpu is, and what this kernel asks of it.
#[derive(Clone, Copy, Debug)]
pub struct Rights {
    level: Option<i32>,
    /// From Linux 5.8 on.
    knows_perfmon: bool,
    is_root: bool,
    capabilities: u64,
    /// Perf events heed no capability of a user namespace.
    is_in_user_namespace: bool,
}

impl Rights {
    /// Those of this process.
    pub fn own() -> Self {
        let read = |path| fs::read_to_string(path).ok();
        let last = read("/proc/sys/kernel/cap_last_cap").and_then(|last| last.trim().parse::<u32>().ok());
        let status = Process::open(std::process::id()).and_then(|own| own.status());
        Self {
            level: paranoid_level(),
            knows_perfmon: last.is_none_or(|last| last >= CAP_PERFMON.ilog2()),
            is_root: crate::identity::user() == 0,
            capabilities: status.map_or(0, |status| status.capabilities),
            is_in_user_namespace: read("/proc/self/uid_map")
                .is_some_and(|map| !map.split_whitespace().eq(["0", "0", "4294967295"])),
        }
    }

    fn takes_sys_admin(self) -> bool {
        !self.knows_perfmon || self.level >= Some(PATCHED_LEVEL)
    }

    /// The capability that lifts the paranoid level here, without its `CAP_`.
    pub fn capability(self) -> &'static str {
        if self.takes_sys_admin() { "SYS_ADMIN" } else { "PERFMON" }
    }

    /// Whether the paranoid level does not apply to whycpu.
    pub fn is_exempt(self) -> bool {
        let enough = if self.takes_sys_admin() { CAP_SYS_ADMIN } else { CAP_SYS_ADMIN | CAP_PERFMON };
        self.capabilities & enough != 0 && !self.is_in_user_namespace
    }

    /// How to get the events that `level` allows.
    pub fn remedy(self, level: i32) -> String {
        let (setting, capability) =
            (format!("`sudo sysctl kernel.perf_event_paranoid={level}`"), self.capability());
        if self.is_in_user_namespace {
            return format!("no capability of a user namespace lifts that, so on the host run {setting}");
        }
        let aside =
            if self.capabilities & CAP_PERFMON == 0 { "" } else { ", since CAP_PERFMON is not enough" };
        if self.is_root || !aside.is_empty() {
            return format!(
                "give whycpu CAP_{capability} (`--cap-add {capability}` for a container, CapabilityBoundingSet \
                 for a unit){aside}, or {setting}"
            );
        }
        format!("run as root, or {setting}")
    }

    /// What to do about a refusal that is not the paranoid level's.
    pub(super) fn remedy_for_denial(self) -> String {
        let container = format!("in a container add `--cap-add {}`", self.capability());
        if self.is_root {
            format!(
                "a seccomp filter or a security module forbids it, or CAP_SYS_PTRACE is missing; {container}"
            )
        } else {
            format!("run as the target's owner or as root, and {container}")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_advice_is_what_this_kernel_asks_and_whycpu_lacks() {
        let user = Rights {
            level: Some(2),
            knows_perfmon: true,
            is_root: false,
            capabilities: 0,
            is_in_user_namespace: false,
        };
        let root = Rights { is_root: true, ..user };
        for (rights, words) in [
            (user, "run as root, or"),
            (root, "give whycpu CAP_PERFMON"),
            (Rights { knows_perfmon: false, ..root }, "give whycpu CAP_SYS_ADMIN"),
            (Rights { level: Some(3), capabilities: CAP_PERFMON, ..root }, "give whycpu CAP_SYS_ADMIN"),
            (Rights { level: Some(4), capabilities: CAP_PERFMON, ..user }, "give whycpu CAP_SYS_ADMIN"),
            (Rights { capabilities: u64::MAX, is_in_user_namespace: true, ..root }, "no capability"),
        ] {
            assert!(!rights.is_exempt() && rights.remedy(1).starts_with(words), "{}", rights.remedy(1));
        }
        assert!(Rights { capabilities: CAP_PERFMON, ..user }.is_exempt());
        assert!(Rights { level: Some(3), capabilities: CAP_SYS_ADMIN, ..root }.is_exempt());
    }
}
