//! The code that a process has mapped: where it lies, the files that it comes from, and its language runtime.

mod glibc;
mod images;
mod mappings;
mod runtime;
mod rust_threads;

pub use glibc::pthreads;
pub use images::{Backing, ImageCache, release_pages_if_slow};
pub use mappings::Mappings;
pub use runtime::AttachedRuntime;
pub use rust_threads::RustThreads;
