//! The kernel's perf events.

mod collector;
mod error;
mod event;
mod page_faults;
mod rights;
mod ring;
mod sampling;
mod switches;
mod tracefs;

pub use collector::Collector;
pub use error::{OpenError, paranoid_level};
pub use event::{Event, Scope};
pub use page_faults::{FaultEdge, FaultEdges, PageFaults};
pub use perf_event_open_sys::bindings::{self as sys, perf_event_attr as Attributes};
pub use rights::Rights;
pub use ring::RingError;
pub use sampling::{Happening, MAX_STACK_BYTES, Record, StackCopy, StackTimer};
pub use switches::{Switch, Switches};
pub use tracefs::Tracefs;
