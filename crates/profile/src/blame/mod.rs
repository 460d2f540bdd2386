//! Tells the application from runtimes, standard libraries and installed packages, and finds its part to blame.

mod culprit;
mod libraries;
mod ownership;
#[cfg(test)]
mod tests;

pub use culprit::{Blame, Culprit};
pub use libraries::is_jvm_source;
pub use ownership::Ownership;
