//! The kernel's perf events.

mod error;
mod event;

pub use error::{OpenError, paranoid_level};
pub use event::{Event, Scope};
pub use perf_event_open_sys::bindings::{self as sys, perf_event_attr as Attributes};
