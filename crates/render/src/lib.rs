//! Every output format of whycpu. A view reads a [`Profile`](whycpu_profile::Profile) and writes bytes; it measures nothing.

mod annotate;
pub mod diff;
pub mod doctor;
mod error;
mod export;
mod format;
mod html;
pub mod json;
pub mod listing;
pub mod live;
mod options;
mod origin;
mod paths;
mod rank;
mod spans;
mod stacks;
pub mod term;
pub mod text;
pub mod valgrind;
mod write;

pub use error::Error;
pub use export::gmon::chosen_module;
pub use export::pprof::write_cpu_pprof;
pub use export::{csv, prometheus};
pub use format::Format;
pub use options::{Options, SourceText};
pub use rank::largest;
pub use write::write;
