//! The costs that are counted.

mod counts;

pub use counts::{Counts, add};
