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
