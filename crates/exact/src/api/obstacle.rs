//! Why a process has to go on without whycpu.

use whycpu_linux::process::Limit;

/// Why a process has to go on without whycpu. It prints as a clause about "it".
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Obstacle {
    /// A process can have only one tracer.
    #[error("it uses ptrace itself, as debuggers and LeakSanitizer do")]
    Traces,
    /// Under a tracer, Linux would withhold its rights.
    #[error("it starts a setuid or setgid program; run whycpu as root to count that too")]
    ChangesIdentity,
    /// Only 64-bit code is translated.
    #[error("it runs 32-bit code")]
    ThirtyTwoBit,
    /// The kernel knows such sequences by their addresses, and would not restart a copy.
    #[error("it uses restartable sequences (rseq), which work only in place and at full speed")]
    RestartableSequences,
    /// A loop of such a load and its store would never end under a stepper.
    #[error("it has an exclusive load (ldxr) that the CPU's breakpoints cannot follow to its store")]
    ExclusiveLoads,
    /// Its system calls would be judged by where we make them.
    #[error("its seccomp filter is unknown, depends on code addresses, or forbids what counting needs")]
    Sandbox,
    /// Translated code returns to other addresses than were called from.
    #[error("it has the processor check its return addresses; set GLIBC_TUNABLES=glibc.cpu.hwcaps=-SHSTK")]
    ShadowStack,
    /// A trace reads the time-stamp counter at every call.
    #[error("it forbids itself to read the time-stamp counter")]
    NoClock,
    /// Linux hides its memory from an ordinary user.
    #[error("it hides its memory from other processes; run whycpu as root to count it")]
    Undumpable,
    /// Its state in translated code made no sense.
    #[error("it has overwritten whycpu's memory")]
    Lost,
    /// If whycpu ran out of memory, it could not let the process go.
    #[error("whycpu was running out of memory; raise `ulimit -v` or the cgroup's cap, or measure less")]
    NoMemory,
    /// Under this limit, the process may have enough room without whycpu's mappings.
    #[error("it needed the room that whycpu's memory took under `ulimit {0}`; raise that limit")]
    NoRoom(&'static str),
    /// A measurement ends with the first process.
    #[error("it outlived the first process; have that wait for it")]
    Outlived,
    /// The kernel does not let whycpu trace it, for this reason.
    #[error("{0}")]
    Unattachable(String),
    /// The kernel refused a step of the set-up.
    #[error("whycpu could not set up its counters there: {0}")]
    Refused(String),
}

impl Obstacle {
    pub(crate) fn no_room(limit: Limit) -> Self {
        Self::NoRoom(match limit {
            Limit::AddressSpace => "-v",
            Limit::LockedMemory => "-l",
        })
    }
}

impl From<std::io::Error> for Obstacle {
    fn from(error: std::io::Error) -> Self {
        let limit = match error.raw_os_error() {
            Some(libc::ENOMEM) => {
                "; they take 300 MiB of address space and 73 MiB a thread, so raise `ulimit -v`"
            }
            Some(libc::EFBIG) => "; they lie in a large file in memory, so raise `ulimit -f`",
            Some(libc::EMFILE) => "; raise `ulimit -n`",
            _ => "",
        };
        Self::Refused(format!("{error}{limit}"))
    }
}

/// Why a thread cannot go on being counted: ptrace has failed, or its process has to be let go.
#[derive(Debug, thiserror::Error)]
pub enum TraceError {
    #[error(transparent)]
    Ptrace(#[from] whycpu_linux::ptrace::Error),
    #[error(transparent)]
    Obstacle(#[from] Obstacle),
}
