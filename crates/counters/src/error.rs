//! Why nothing can be counted.

use libc::EMFILE;
use std::io;
use std::path::PathBuf;
use whycpu_linux::launch::LaunchError;
use whycpu_linux::perf::OpenError;
use whycpu_linux::target::TargetError;

/// Why events cannot be named or counted.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message explains its variant")]
pub enum Error {
    #[error("unknown event {name:?}; {}", suggest(.similar))]
    UnknownEvent { name: String, similar: Vec<String> },
    #[error("cannot read the event {typed:?}: {cause}")]
    Malformed { typed: String, cause: String },
    #[error(
        "{0:?} can only be a tracepoint, and tracefs is closed to this user or missing; run whycpu with sudo"
    )]
    NoTracefs(String),
    #[error("{count} events are more than the limit of {limit}; name fewer")]
    TooManyEvents { count: usize, limit: usize },
    #[error(
        "unknown metric {0:?}; use a name that `whycpu events metric` lists, or one of all, {groups}",
        groups = crate::metrics::GROUPS.join(", ")
    )]
    UnknownMetric(String),
    #[error("cannot use the event table {path:?} in WHYCPU_EVENTS: {cause}")]
    Table { path: PathBuf, cause: String },
    #[error("cannot count {what}: {cause}")]
    Refused { what: String, cause: OpenError },
    #[error(transparent)]
    Target(#[from] TargetError),
    #[error(transparent)]
    Launch(#[from] LaunchError),
    #[error(transparent)]
    Io(io::Error),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.raw_os_error() {
            Some(EMFILE) => Self::Refused { what: "events".to_owned(), cause: OpenError::TooManyFiles },
            _ => Self::Io(error),
        }
    }
}

fn suggest(similar: &[String]) -> String {
    match similar {
        [] => "`whycpu events` lists the events of this machine".to_owned(),
        names => format!("did you mean {}?", names.join(" or ")),
    }
}
