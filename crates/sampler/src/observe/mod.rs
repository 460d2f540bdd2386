//! What /proc, the cgroups and the target's memory tell between samples.

mod admit;
mod gauges;
mod groups;
mod poll;
mod survey;
mod threads;

pub use gauges::Gauges;
pub use groups::{Groups, Watched};
pub use poll::Reaped;
pub use survey::Look;
