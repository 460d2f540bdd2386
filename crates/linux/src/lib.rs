//! Safe types over /proc, perf events, ptrace and cgroups.

pub mod cgroup;
pub mod identity;
pub mod launch;
pub mod machine;
pub mod perf;
pub mod process;
pub mod signals;
mod startup;
pub mod target;
pub mod confined;
pub mod mapped;
