//! The ways in which opening a file fails.

/// Why a file cannot be used as an [`crate::Image`].
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It could not be read.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// It is something else.
    #[error("not a little-endian ELF file")]
    NotElf,
    /// Its headers make no sense.
    #[error("damaged ELF file: {0}")]
    Damaged(#[from] object::Error),
}
