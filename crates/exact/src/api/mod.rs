//! The types that callers of this crate hand in and get back. Every layer may use them.

mod dump;
mod error;
mod observer;
mod obstacle;
mod options;
mod valgrind;

pub use dump::TranslationDump;
pub use error::Error;
pub use observer::{InstructionRun, Observer, PathObserver, RunEvent, Transfer};
pub use obstacle::{Obstacle, TraceError};
pub use options::{AddressRange, Options, Tracing};
pub use valgrind::{Tool, Valgrind};
