//! Why a target cannot be measured, and what to do.

use std::io;
use std::path::PathBuf;

/// Why a target cannot be measured. Text that came from a process is quoted, and so escaped.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message explains its variant")]
pub enum TargetError {
    #[error(
        "no process has PID {0}; it may have exited or be in another container. `whycpu top` lists the running ones"
    )]
    NoSuchPid(u32),
    #[error("process {0} has exited, and only waits for its parent to collect its status")]
    Exited(u32),
    #[error("no process is named {name:?}; {}", suggest(.similar))]
    NoSuchName { name: String, similar: Vec<String> },
    #[error("{} processes are named {name:?}; give the PID of one:{}", .matches.len(), list(.matches))]
    Ambiguous { name: String, matches: Vec<(u32, String)> },
    #[error(
        "this command takes one target, and was given {0}; give one PID or name, or put a command to start after `--`"
    )]
    Several(String),
    #[error("process {pid} belongs to user {uid}; run whycpu as that user, or with sudo")]
    OtherUser { pid: u32, uid: u32 },
    #[error(
        "process {0} may not be examined: it is setuid, has more capabilities than whycpu, or forbids it; \
         run whycpu with sudo, or in a container with --cap-add SYS_PTRACE"
    )]
    Protected(u32),
    #[error(
        "process {0} is a 32-bit program, and whycpu measures only 64-bit ones; use a 64-bit build, or perf"
    )]
    ThirtyTwoBit(u32),
    #[error(
        "there is no cgroup {0:?}; give its folder under /sys/fs/cgroup, or its path in /proc/PID/cgroup"
    )]
    NoSuchCgroup(PathBuf),
    #[error(
        "no running container has an id that starts with {0:?}; give the id that `docker ps` or `crictl ps` shows, on the container's host"
    )]
    NoSuchContainer(String),
    #[error("{count} containers have an id that starts with {id:?}; give more of it")]
    AmbiguousContainer { id: String, count: usize },
    #[error("no process is running in the cgroup {0:?}")]
    EmptyCgroup(PathBuf),
    #[error("cannot read /proc: {0}")]
    Proc(#[from] io::Error),
}

impl TargetError {
    /// Whether a name or a cgroup has no process, which may be otherwise later.
    pub fn is_no_match(&self) -> bool {
        matches!(self, Self::NoSuchName { .. } | Self::EmptyCgroup(_))
    }
}

fn suggest(similar: &[String]) -> String {
    match similar {
        [] => "`whycpu top` lists the running ones, and `-- COMMAND` starts one".to_owned(),
        names => format!(
            "did you mean {}?",
            names.iter().map(|name| format!("{name:?}")).collect::<Vec<_>>().join(" or ")
        ),
    }
}

fn list(matches: &[(u32, String)]) -> String {
    matches.iter().map(|(pid, command)| format!("\n  {pid:>7}  {command:?}")).collect()
}
