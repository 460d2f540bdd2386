//! Callgrind's format, as chapter 3 of Valgrind's technical manual gives it. Cachegrind writes a part of it.

mod events;
mod graph;
mod header;
mod names;
mod reader;
mod recursion;

pub use header::begins;
pub use reader::read;
