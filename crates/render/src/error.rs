//! Why a view cannot be written.

use std::io;
use whycpu_profile::capture;

/// Why a view cannot be written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The destination failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The profile does not fit in a capture.
    #[error(transparent)]
    Capture(#[from] capture::Error),
    /// The profile lacks what the format needs.
    #[error("{0}")]
    Unsuited(String),
}
