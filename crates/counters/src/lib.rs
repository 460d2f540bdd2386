//! Processor event catalogue, counting and derived metrics.
//!
//! A [`Catalog`] turns perf's spellings into [`EventSpec`]s. A [`Plan`] finds out which of them can be
//! counted, and packs those into groups that fit the hardware. A [`Session`] opens a plan on threads, CPUs
//! or a cgroup and gives running totals; [`Recorder`] drives one through a whole measurement.
//!
//! The crate prints nothing. Whatever was not counted comes back as `None`, with the reason.

mod catalog;
mod choice;
mod error;
mod event;
mod intervals;
mod listing;
pub mod metrics;
mod monitor;
mod plan;
mod probe;
mod recorder;
mod repeat;
mod session;
mod spelling;
mod tally;

pub use catalog::Catalog;
pub use choice::Choice;
pub use error::Error;
pub use event::{Definition, EventSpec, Source};
pub use monitor::Monitor;
pub use plan::Plan;
pub use probe::{Access, Obstacle, PmuHealth, Prober, Reach};
pub use recorder::{Recorder, Recording, Subject};
pub use session::{Coverage, Session, Snapshot, Split};
