//! The files that other tools read.

pub(crate) mod callgrind;
pub mod csv;
pub(crate) mod firefox;
pub(crate) mod folded;
pub(crate) mod gmon;
pub(crate) mod perfetto;
mod perfetto_schema;
pub(crate) mod pprof;
pub mod prometheus;

/// The id in a protocol buffer of the row at `index`. Ids start at 1, because 0 means none.
fn id_of(index: usize) -> u64 {
    index as u64 + 1
}
