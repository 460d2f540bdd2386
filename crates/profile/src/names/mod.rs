//! The names of functions, as compilers write them and as people type them.

mod abbreviation;
mod pattern;
mod spelling;

pub use abbreviation::abbreviations;
pub use pattern::{Fit, Pattern, matches_wildcards, split_names};
pub use spelling::{FAMILIAR, familiar_name, is_hash, original_name};
