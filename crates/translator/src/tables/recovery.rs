//! The table for state recovery: which instruction of the program a place in a fragment stands for.

use super::fragment::{Fragment, Point};
use crate::layout::{CacheOffset, RegisterSet};
use whycpu_address::RunAddress;

/// A range of the cache in which a thread's native state is known. Between such ranges lies added code.
#[derive(Clone, Copy, Debug)]
pub struct RecoveryRange {
    pub start: CacheOffset,
    pub length: u16,
    /// Where the range starts in its fragment.
    pub point: Point,
    pub kind: RangeKind,
}

/// How a range of the cache corresponds to the program's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RangeKind {
    /// It holds instructions of their original lengths.
    Copied,
    /// It does the work of one instruction. A thread in it is natively just before that instruction.
    Replaced {
        /// The registers whose native values are in their spill fields.
        spilled: RegisterSet,
        /// How many bytes before the range the instruction's code starts.
        prologue: u8,
    },
    /// It is a `rep` instruction, all of whose iterations were logged beforehand.
    Repeat {
        /// How many bytes before the range the instruction's code starts.
        prologue: u8,
    },
}

/// Where a thread in a fragment is natively.
#[derive(Clone, Copy, Debug)]
pub struct NativePosition {
    /// Its place in the fragment.
    pub point: Point,
    /// The program's next instruction.
    pub address: RunAddress,
    /// Where in the cache it can go on from, with its native registers.
    pub restart: CacheOffset,
    /// What kind of code it is in.
    pub kind: RangeKind,
    /// The registers whose native values are in their spill fields, beside the stolen ones.
    pub spilled: RegisterSet,
}

impl Fragment {
    pub(crate) fn range_at(&self, offset: CacheOffset) -> Option<&RecoveryRange> {
        let range = self.recovery[..self.recovery.partition_point(|range| range.start <= offset)].last()?;
        (offset - range.start < range.length.into()).then_some(range)
    }

    /// Where a thread at `offset` is natively. `None` in added code.
    pub(crate) fn native_position(&self, offset: CacheOffset) -> Option<NativePosition> {
        let range = self.range_at(offset)?;
        let (mut point, block) = (range.point, self.blocks[usize::from(range.point.block)]);
        let restart = match range.kind {
            RangeKind::Replaced { prologue, .. } | RangeKind::Repeat { prologue } => {
                range.start - CacheOffset::from(prologue)
            }
            RangeKind::Copied => {
                let mut ahead = offset - range.start;
                while ahead > 0 {
                    ahead =
                        ahead.checked_sub((*self.lengths_of(block).get(usize::from(point.done))?).into())?;
                    point.done += 1;
                }
                offset
            }
        };
        let address = self.address_after(block, point.done.into());
        let borrowed = self.simulated.get(usize::from(point.block)).filter(|_| point.is_simulated);
        let spilled = borrowed.map_or(RegisterSet::EMPTY, |&(_, borrowed)| borrowed)
            | match range.kind {
                RangeKind::Replaced { spilled, .. } => spilled,
                RangeKind::Copied | RangeKind::Repeat { .. } => RegisterSet::EMPTY,
            };
        Some(NativePosition { point, address, restart, kind: range.kind, spilled })
    }

    /// The end of the block whose call has this `continuation`.
    pub(crate) fn point_before(&self, continuation: CacheOffset) -> Option<Point> {
        let block = self.range_at(continuation.checked_sub(1)?)?.point.block;
        Some(Point {
            block,
            done: self.blocks[usize::from(block)].instructions,
            is_past_probe: true,
            is_simulated: false,
        })
    }
}
