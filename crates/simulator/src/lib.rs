//! A model of one thread's caches and branch predictor.

mod events;

pub use events::{Event, EventCounts, EventSet};
