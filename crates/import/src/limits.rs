//! The limits that bound the time and memory which a file can take.

use anyhow::{Result, ensure};

/// The most that a file may hold, once it is expanded.
pub const MAX_BYTES: u64 = 1 << 30;
/// The most call paths, and the most rows of any other table.
pub const MAX_ROWS: usize = 8_000_000;
/// The most events or sample types.
pub const MAX_COSTS: usize = 64;

pub fn check_length(length: u64) -> Result<()> {
    ensure!(
        length <= MAX_BYTES,
        "it holds more than the limit of 1 GiB; profile for a shorter time, or split it"
    );
    Ok(())
}

/// Refuses a table of too many `rows`, which a message calls `nouns`.
pub fn check_rows(rows: usize, nouns: &str) -> Result<()> {
    ensure!(
        rows <= MAX_ROWS,
        "it has more than the limit of 8 million {nouns}; profile for a shorter time, or split it"
    );
    Ok(())
}
