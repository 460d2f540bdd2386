//! The stacks of samples, with the position in each frame.

use crate::{CallPath, CallPaths, Costs, Function, Id, Location, Position, Thread};

/// One function on a sampled stack, and how far it has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackFrame {
    /// The function.
    pub function: Id<Function>,
    /// The instruction or line that was running. In a caller, that is the call.
    pub position: Option<Position>,
    /// The source position. One that the debug information has need not be given: [`crate::Profile::locate_stacks`] adds it.
    pub location: Option<Id<Location>>,
}

/// A frame with all its callers, in any thread.
pub type Stack = CallPath<StackFrame>;

/// Keeps each distinct stack once.
pub type Stacks = CallPaths<StackFrame>;

/// A sample as it was taken, before it has a context.
#[derive(Clone, Debug)]
pub struct RawSample {
    /// When it was taken.
    pub time_us: u64,
    /// The thread.
    pub thread: Id<Thread>,
    /// The innermost frame, and the row of its callers. It needs no row itself, so a long recording interns little.
    pub stack: Stack,
    /// What it stands for.
    pub weight: Costs,
}
