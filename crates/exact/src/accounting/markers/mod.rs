//! The requests that a program makes with Valgrind's no-op instruction sequence: callgrind's, and ours.

mod overlaps;
mod regions;
mod request;
mod switches;

pub use overlaps::{Overlap, Overlaps, Scope};
pub use regions::{Progress, RegionTotals, Regions};
pub use request::ClientRequest;
pub use switches::Switches;

use std::sync::Arc;
use whycpu_profile::{Id, Thread};

/// What a program asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Marker {
    /// Switch the thread's counting on or off.
    Switch(bool),
    /// callgrind's start or stop of instrumentation, for the process.
    Instrument(bool),
    /// callgrind's toggle of collection, for the thread.
    Toggle,
    /// Forget what the process has counted since the last dump.
    Zero,
    /// Report what the process has counted since the last dump as a region.
    Dump(Dump),
    /// Enter a named region.
    Begin(Arc<str>),
    /// Leave the innermost one.
    End,
}

/// A request to report what was counted since the last one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Dump {
    /// What the program calls it.
    pub name: Option<Arc<str>>,
    /// Its index among the dumps of its process, where the profile comes in parts.
    pub part: Option<usize>,
}

impl Dump {
    /// The name of the region that it adds to.
    pub fn region(&self) -> Arc<str> {
        self.name.clone().unwrap_or_else(|| "dump".into())
    }
}

/// What a thread is told of another thread of its process.
#[derive(Clone, Debug)]
pub enum Notice {
    /// The other thread has passed a marker that holds for the whole process.
    Request(Marker),
    /// The other thread has entered a scope.
    Entered(Id<Thread>, Scope),
    /// The other thread has left a scope.
    Left(Id<Thread>, Scope),
}
