//! Safe types over /proc, perf events, ptrace and cgroups.

pub mod cgroup;
pub mod confined;
pub mod identity;
pub mod launch;
pub mod machine;
pub mod mapped;
pub mod perf;
pub mod process;
pub mod signals;
mod startup;
pub mod target;
