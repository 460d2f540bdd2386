//! From registers and stack bytes to named call paths.

mod crossings;
mod entry;
mod executable;
mod generated;
mod glibc;
mod images;
mod kernel;
mod names;
mod paths;
mod python;
mod space;
mod stacks;
mod stitch;
mod tidy;
mod walk;

pub use entry::{Entry, inlined_entry, is_anonymous};
pub use glibc::start_routines;
pub use images::frugally;
pub use names::{JIT_MODULE, UNNAMED_CODE};
pub use python::{GilLooks, PYTHON_COLLECTOR};
pub use space::Space;
pub use stacks::{Observed, Sample, Stacks};
