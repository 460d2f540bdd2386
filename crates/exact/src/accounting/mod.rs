//! Turns what the engines see a thread do into a profile. Nothing here knows how the thread is run.

mod allocator_coverage;
pub mod calls;
mod collector;
pub mod costs;
pub mod markers;
mod parts;
mod profiler;
pub mod record;
mod side_work;

pub use collector::Collector;
pub use profiler::ThreadProfiler;
