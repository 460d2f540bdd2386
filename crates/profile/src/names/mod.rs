//! The names of functions, as compilers write them and as people type them.

mod pattern;
mod spelling;

pub use pattern::{Fit, Pattern, matches_wildcards, split_names};
pub use spelling::{familiar_name, is_hash, original_name};
