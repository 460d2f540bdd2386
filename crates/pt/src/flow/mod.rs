//! Follows a trace through the code that it ran.
//!
//! A [`Decoder`] divides each [`crate::Trace`] at PSB packets, decodes the chunks on several threads, and
//! hands their [`Event`]s to the caller in order. Each thread builds a graph of basic blocks as it meets
//! them, and counts their executions.
//!
//! Decoding is led by the packets: an instruction counts once a later packet shows that it ran.

mod control_packets;
mod cursor;
mod decoder;
mod event;
mod graph;
mod instruction;
mod parallel;
mod returns;
mod status_packets;
#[cfg(test)]
mod tests;
mod totals;
mod walk;

pub use decoder::{Decoder, Wants};
pub use event::{Branch, BranchKind, Cause, Event, Note, Point, Run};
pub use instruction::{Class, Instruction};
pub use totals::Totals;

use crate::Task;
use std::ops::Range;

/// The code that a trace ran.
pub trait Code: Sync {
    /// What lies at `address` in the address space `space`.
    fn range_at(&self, space: u32, address: u64) -> CodeRange<'_>;

    /// The process that a PIP packet with `cr3` switches to from `space`, where that is known.
    fn process(&self, _space: u32, _cr3: u64) -> Option<Task> {
        None
    }

    /// Whether the code differs between address spaces that only PIP packets tell apart.
    fn depends_on_paging(&self) -> bool {
        false
    }
}

/// A function, or a stretch of code in which none is known.
#[derive(Clone, Debug, Default)]
pub struct CodeRange<'a> {
    /// The caller's number for it. A jump from one routine into another is reported.
    pub routine: u32,
    /// The address of the first of `bytes`.
    pub start: u64,
    /// The code from there to the end of its mapping; empty where code is missing.
    pub bytes: &'a [u8],
    /// Where the routine ends, if that is known. It then covers every address from `start` to here.
    pub end: Option<u64>,
}

impl<'a> CodeRange<'a> {
    /// The code from `address` on.
    pub fn bytes_at(&self, address: u64) -> &'a [u8] {
        self.bytes.get(address.wrapping_sub(self.start) as usize..).unwrap_or_default()
    }

    fn addresses(&self) -> Range<u64> {
        self.start..self.end.unwrap_or(self.start)
    }
}

/// The width of addresses and operands that the L and D bits of a code segment select.
pub(crate) fn bitness(long: bool, default_32: bool) -> u8 {
    match (long, default_32) {
        (true, _) => 64,
        (false, true) => 32,
        (false, false) => 16,
    }
}
