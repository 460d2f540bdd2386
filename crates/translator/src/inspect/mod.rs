//! Reads emitted code: to recover the native state of a thread that has stopped in it, and to show it to people.

mod emulator;
mod listing;
mod names;
mod stop_point;

pub use emulator::{CpuState, EmulationError, Surroundings, emulate};
pub use listing::{EmittedCode, list_original};
pub use stop_point::{StopPoint, stop_point};
