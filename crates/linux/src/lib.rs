//! Safe types over /proc, perf events, ptrace and cgroups.
