//! What /proc, the cgroups and the target's memory tell between samples.

mod admit;
mod cgroups;
mod names;
mod neighbours;
mod poll;
mod steps;
mod survey;
mod threads;
mod tracker;

pub use cgroups::WatchedCgroup;
pub use names::{read_all_names, read_names};
pub use steps::Steps;
pub use survey::survey;
pub use tracker::Tracker;
