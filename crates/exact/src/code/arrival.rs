//! Transfers of control between functions.

use super::RoutineId;

/// How control gets to another function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Way {
    Call,
    Jump,
    Return,
}

/// What the address that control gets to is to its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Entry,
    Middle,
    /// It runs on behalf of whichever function is current.
    Borrowed,
    /// Loose code: an entry if it is jumped to within a frame, and otherwise borrowed.
    Unknown,
}

/// Control getting to some address.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub routine: RoutineId,
    pub way: Way,
    pub role: Role,
    /// Whether counting starts here, if it has not yet.
    pub selected: bool,
    /// Whether it lies in the range of addresses to count.
    pub counted: bool,
    /// Whether it is a jump from a PLT stub or the like, which may have a frame that its context does not show.
    pub is_from_stub: bool,
}

impl Arrival {
    pub fn call_of(routine: RoutineId, selected: bool) -> Self {
        Self { routine, way: Way::Call, role: Role::Entry, selected, counted: true, is_from_stub: false }
    }
}

/// An open call.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub arrival: Arrival,
    /// Where its return address lies.
    pub slot: u32,
}
