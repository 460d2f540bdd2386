//! Safe types over /proc, perf events, ptrace and cgroups.

pub mod cgroup;
pub mod identity;
pub mod process;
pub mod target;
