//! Why sampling cannot start or go on.

use whycpu_linux::perf::RingError;
use whycpu_linux::target::TargetError;

/// Why a session cannot start or go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is nothing to measure, or it is not ours to look at.
    #[error(transparent)]
    Target(#[from] TargetError),
    /// The sampler that was asked for does not work here.
    #[error("{0}. Without --sampler, whycpu takes the best one that works")]
    Refused(#[from] Refusal),
    /// A basic system call has failed, such as a poll.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// Why a sampler does not work here.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// No perf event could be opened.
    #[error("perf events are not available ({0})")]
    Perf(#[from] RingError),
    /// No thread could be traced. The text says why, and what to do.
    #[error("ptrace is not available ({0})")]
    Ptrace(String),
}
