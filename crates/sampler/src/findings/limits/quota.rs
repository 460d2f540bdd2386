//! Describes a quota, and what was used under it.

use crate::findings::facts::{CgroupFacts, Limits, ThreadFacts};
use whycpu_linux::cgroup::{Quota, Version};

/// The file that sets a quota.
pub fn quota_file(version: Version) -> &'static str {
    if version == Version::V1 { "cpu.cfs_quota_us" } else { "cpu.max" }
}

/// A quota as its files have it, with their folder.
pub fn setting(group: &CgroupFacts, Quota { quota_us, period_us, .. }: Quota) -> String {
    match group.version {
        Version::V1 => {
            format!("cpu.cfs_quota_us {quota_us} of cpu.cfs_period_us {period_us} in {}", group.path)
        }
        Version::V2 => format!("cpu.max \"{quota_us} {period_us}\" in {}", group.path),
    }
}

/// The cores that `threads` used together.
pub fn used<'a>(limits: &Limits, threads: impl IntoIterator<Item = &'a ThreadFacts>) -> f64 {
    limits.cores(threads.into_iter().map(|thread| thread.cpu_ns).sum())
}
