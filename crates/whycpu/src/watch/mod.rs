//! What `watch` does with each capture.

mod files;
mod hook;

pub use files::{Files, parse_size};
pub use hook::Hook;
