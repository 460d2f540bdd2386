//! Safe types over /proc, perf events, ptrace and cgroups.

pub mod cgroup;
pub mod draft;
pub mod guardian;
pub mod headroom;
pub mod identity;
mod keyed;
pub mod launch;
pub mod machine;
pub mod perf;
pub mod process;
pub mod ptrace;
pub mod shared;
pub mod signals;
pub mod sockets;
mod startup;
pub mod target;
pub mod terminal;
pub mod usage;
