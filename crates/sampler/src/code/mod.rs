//! The code that a process has mapped: where it lies, the files that it comes from, and its language runtime.

mod glibc;
mod images;
mod mappings;
mod runtime;

pub use glibc::start_routines;
pub use images::{Backing, ImageCache, release_pages_if_slow};
pub use mappings::Mappings;
pub use runtime::AttachedRuntime;
