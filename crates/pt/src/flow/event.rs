//! What the decoder tells of a trace.

use super::Task;
use crate::packet::{Malformed, Packet};

/// An address, with the routine that [`super::Code`] gave for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Point {
    /// The run-time address; 0 where the trace does not tell it.
    pub address: u64,
    /// The routine.
    pub routine: u32,
}

/// One step of a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A call, a return, or a jump from one routine into another.
    Branch(Branch),
    /// So many instructions ran that no [`Branch`] includes.
    Ran(u64),
    /// These instructions ran. Sent only if asked for, and ahead of the event that counts them.
    Run(Run),
    /// The time changed.
    Time {
        /// The time-stamp counter, or 0 before the first TSC packet.
        ticks: u64,
        /// Whether a TSC packet stated it.
        is_exact: bool,
        /// The MTC and CYC packets that could not be used since one did.
        lost: (u32, u32),
    },
    /// Another thread runs, or another address space.
    Task(Task),
    /// The address space has this value in CR3.
    Paging(u64),
    /// The next chunk begins at this instruction. In a sound trace the previous chunk ended there.
    Continued(Point),
    /// Tracing starts here.
    Enabled(Point),
    /// Tracing stops.
    Disabled {
        /// The instruction that was not traced.
        at: Point,
        /// Whether an interrupt or a fault stopped it, and no branch.
        interrupted: bool,
    },
    /// Decoding goes on here, after an error or an overflow.
    Resynced(Point),
    /// Something that does not change the flow.
    Note(Note),
    /// The trace cannot be followed.
    Error {
        /// The offset of the packet in its trace.
        offset: u64,
        /// Where the flow was.
        at: Point,
        /// Why.
        cause: Cause,
    },
}

/// A change of the flow that matters to a call stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    pub(super) from: u64,
    pub(super) to: u64,
    pub(super) routines: [u32; 2],
    /// The instructions since the previous event, this one included.
    pub instructions: u32,
    /// The length of the instruction; 0 for an interrupt.
    pub length: u8,
    /// What it is.
    pub kind: BranchKind,
}

impl Branch {
    /// The instruction that branched, or the one that an interrupt kept from running.
    #[inline]
    pub fn from(&self) -> Point {
        Point { address: self.from, routine: self.routines[0] }
    }

    /// Where it led.
    #[inline]
    pub fn to(&self) -> Point {
        Point { address: self.to, routine: self.routines[1] }
    }

    /// Where a call or an interrupt returns to.
    #[inline]
    pub fn return_address(&self) -> u64 {
        self.from.wrapping_add(self.length.into())
    }
}

/// The kinds of [`Branch`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BranchKind {
    /// A near call, other than to the next instruction.
    Call,
    /// A near return.
    Return,
    /// Any other way from one routine into another.
    Jump,
    /// A far call, system call or software interrupt whose target is traced.
    FarCall,
    /// A far return, or a return from a system call or interrupt.
    FarReturn,
    /// An interrupt, a fault or an aborted transaction.
    Interrupt,
}

/// Instructions that ran one after another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Run {
    /// The first.
    pub start: Point,
    /// Its address space.
    pub space: u32,
    /// 16, 32 or 64.
    pub bitness: u8,
    /// How many.
    pub instructions: u8,
    /// Whether they ran inside a transaction.
    pub speculative: bool,
}

/// Something that does not change the flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Note {
    /// A transaction began.
    Transaction,
    /// It was committed.
    Committed,
    /// It was aborted.
    Aborted,
    /// The processor lost packets.
    Overflow,
    /// The recorder lost data.
    Gap,
    /// A stop range switched tracing off.
    Stopped,
    /// The core now runs at this multiple of 100 MHz.
    Frequency(u8),
    /// A PTWRITE, a power event or the like.
    Packet(Packet),
}

/// Why a trace cannot be followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Cause {
    /// The bytes are no packet.
    #[error(transparent)]
    Malformed(Malformed),
    /// The code is missing.
    #[error("no code at this address")]
    NoCode,
    /// The code is no instruction.
    #[error("undecodable instruction")]
    BadInstruction,
    /// The packet is not of the kind that the next branch needs.
    #[error("the trace does not match the code")]
    Mismatch,
    /// A compressed return has no call, or is marked not taken.
    #[error("compressed return without its call")]
    BadReturn,
    /// The code loops without a branch that a packet could end it by.
    #[error("endless loop")]
    EndlessLoop,
    /// The packet cannot follow those before it.
    #[error("packet out of place")]
    OutOfPlace,
    /// The packet lacks the address that is needed.
    #[error("the target address is suppressed")]
    NoAddress,
}
