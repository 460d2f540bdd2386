//! The stacks of samples, with the position in each frame.

use crate::{CallPath, CallPaths, Costs, Function, Id, Location, Position, Profile, Thread};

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

/// A frame as the source has it: of a function, or of one that was inlined into it.
#[derive(Clone, Copy, Debug)]
pub struct SourceFrame<'a> {
    /// The name of that function.
    pub name: &'a str,
    /// The function whose machine code it is.
    pub function: Id<Function>,
    /// How far it has got.
    pub location: Option<&'a Location>,
    /// Whether it was inlined into the next frame.
    pub is_inlined: bool,
}

impl Profile {
    /// The functions that were inlined where `frame` is, innermost first, and then its own.
    pub fn source_frames(&self, frame: StackFrame) -> impl Iterator<Item = SourceFrame<'_>> {
        let (function, row) = (frame.function, &self.functions[frame.function]);
        let innermost = frame.location.or_else(|| row.location_of(frame.position?));
        let locations = self.chain_in(row, innermost).map(Some).chain(innermost.is_none().then_some(None));
        locations.map(move |location| {
            let inlined = location.and_then(|at| at.inlined.as_ref());
            SourceFrame {
                name: inlined.map_or(&row.name, |it| &it.name),
                function,
                location,
                is_inlined: inlined.is_some(),
            }
        })
    }
}
