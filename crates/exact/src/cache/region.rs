//! What is remembered of translated code: how to find the original from it, and its counts from its meters.

use super::assembler::Offset;
use super::flow::{Node, Tree};
use crate::api::{Stretch, Transfer};
use crate::code::RoutineId;
use std::ops::Range;

/// A place between two instructions of a block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Point {
    pub block: u16,
    /// How many of the block's instructions lie before it.
    pub done: u16,
    /// Whether the block's own probe lies before it.
    pub probed: bool,
}

impl Point {
    pub fn start_of(block: usize) -> Self {
        Self { block: block as u16, ..Self::default() }
    }

    fn node(self) -> Node {
        2 * self.block + Node::from(self.probed)
    }
}

/// A stretch of the cache at which a thread's native state is known.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub start: Offset,
    pub length: u16,
    pub point: Point,
    pub kind: MarkKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MarkKind {
    /// Instructions of their original lengths.
    Copies,
    /// All of it stands for the moment before one instruction, whose code starts `lead` bytes earlier.
    Held { spilled: u16, lead: u8 },
    /// A `rep` instruction, whose iterations were logged beforehand.
    Repeat { lead: u8 },
}

/// Where a count is kept.
#[derive(Clone, Copy, Debug)]
pub enum Meter {
    /// Translated code adds to it.
    Counter(u32),
    /// The log's reader adds to it.
    Site(u32),
}

/// A counted edge. `block` tells whether it is a block.
#[derive(Clone, Copy, Debug)]
pub struct Chord {
    pub meter: Meter,
    pub from: Node,
    pub to: Node,
    pub is_block: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub address: u64,
    /// Its place in [`Region::lengths`].
    pub first: u16,
    pub count: u16,
    /// What its last instruction does.
    pub transfer: Transfer,
    /// Whether the flags do not matter at its start.
    pub flags_dead: bool,
    /// False if it relies on the check of the block before.
    pub may_be_entered: bool,
}

/// What a region's blocks and counters were chosen by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Guess,
    Counts,
    /// See `leaf`.
    Leaf {
        keeps_return_address: bool,
    },
}

/// Translated code of one function.
pub struct Region {
    pub routine: RoutineId,
    pub bias: u64,
    /// Whether its instructions count.
    pub counted: bool,
    /// Whether each block first checks that its original is unchanged.
    pub checked: bool,
    pub origin: Origin,
    /// Whether its jumps and returns may land on another stack.
    pub moves_stack: bool,
    /// Whether some of its original could not be decoded, as when the process was ending.
    pub has_gaps: bool,
    pub is_retired: bool,
    pub code: Range<Offset>,
    /// The original addresses that it was made from.
    pub span: Range<u64>,
    pub blocks: Vec<Block>,
    /// Where each block starts in the cache.
    pub starts: Vec<Offset>,
    /// The length of each instruction.
    pub lengths: Vec<u8>,
    /// In order of their place in the cache.
    pub marks: Vec<Mark>,
    pub tree: Tree,
    pub chords: Vec<Chord>,
    /// Ways in from outside. Where returns are logged, they are among them.
    pub inflows: Vec<(Meter, Point)>,
    /// The site and address of each system call.
    pub system_calls: Vec<(u32, u64)>,
    /// If it is a lone jump through a pointer, as a PLT stub is, the address of that.
    pub pointer: Option<u64>,
}

/// A thread's place in a region.
pub struct Located {
    pub point: Point,
    /// The original address.
    pub address: u64,
    /// Where in the cache to go on from, with all registers native.
    pub restart: Offset,
    pub kind: MarkKind,
}

impl Region {
    fn lengths_of(&self, block: Block) -> &[u8] {
        &self.lengths[usize::from(block.first)..][..usize::from(block.count)]
    }

    /// The first `done` instructions of a block, or all of them.
    pub fn stretch(&self, block: u16, done: Option<u16>) -> Stretch<'_> {
        let block = self.blocks[usize::from(block)];
        let lengths = self.lengths_of(block);
        let (lengths, transfer) =
            done.map_or((lengths, block.transfer), |done| (&lengths[..done.into()], Transfer::Fixed));
        Stretch { address: block.address, bias: self.bias, lengths, transfer }
    }

    /// What the running total is short of at `point`.
    pub fn potential(&self, point: Point) -> i32 {
        let counted_ahead = if point.probed { self.blocks[usize::from(point.block)].count } else { 0 };
        let own = i32::from(point.done) - i32::from(counted_ahead);
        if self.counted { self.tree.potential(point.node()) + own } else { 0 }
    }

    /// The end of the block whose call goes on at `continuation`.
    pub fn point_before(&self, continuation: Offset) -> Option<Point> {
        let block = self.mark_at(continuation.checked_sub(1)?)?.point.block;
        Some(Point { block, done: self.blocks[usize::from(block)].count, probed: true })
    }

    pub fn is_leaf(&self) -> bool {
        matches!(self.origin, Origin::Leaf { .. })
    }

    pub fn mark_at(&self, offset: Offset) -> Option<&Mark> {
        let mark = self.marks[..self.marks.partition_point(|mark| mark.start <= offset)].last()?;
        (offset - mark.start < mark.length.into()).then_some(mark)
    }

    /// The original of the code at `offset`, unless that was added.
    pub fn locate(&self, offset: Offset) -> Option<Located> {
        let mark = self.mark_at(offset)?;
        let mut ahead = offset - mark.start;
        let block = self.blocks[usize::from(mark.point.block)];
        let lengths = self.lengths_of(block);
        let mut point = mark.point;
        let restart = match mark.kind {
            MarkKind::Held { lead, .. } | MarkKind::Repeat { lead } => mark.start - Offset::from(lead),
            MarkKind::Copies => {
                while ahead > 0 {
                    ahead = ahead.checked_sub((*lengths.get(usize::from(point.done))?).into())?;
                    point.done += 1;
                }
                offset
            }
        };
        let behind: u64 = lengths[..usize::from(point.done)].iter().map(|&length| u64::from(length)).sum();
        Some(Located { point, address: block.address + behind, restart, kind: mark.kind })
    }

    /// Reports each instruction that ran, by its link-time address. `visits` are the entries that no meter
    /// saw, or if negative the exits.
    pub fn count(
        &self,
        read: impl Fn(Meter) -> u64,
        visits: &[(Point, i64)],
        mut report: impl FnMut(u64, u64),
    ) {
        let metered = self.inflows.iter().map(|&(meter, point)| (point, read(meter).cast_signed()));
        let entries = metered.chain(visits.iter().copied()).filter(|&(_, count)| count != 0);
        let mut system_calls =
            self.system_calls.iter().map(|&(site, address)| (address, read(Meter::Site(site))));
        let is_untouched = entries.clone().next().is_none()
            && self.chords.iter().all(|chord| read(chord.meter) == 0)
            && system_calls.clone().all(|(_, count)| count == 0);
        if is_untouched || !self.counted {
            return;
        }
        let mut surplus = vec![0i64; 2 * self.blocks.len() + 1];
        let mut counts = vec![0i64; self.blocks.len()];
        // What to add to a block's count from each of its instructions on.
        let mut steps = vec![0i64; self.lengths.len() + 1];
        let add = |total: &mut i64, count: i64| *total = total.wrapping_add(count);
        for (point, count) in entries {
            add(&mut surplus[usize::from(point.node())], count);
            let Block { first, count: length, .. } = self.blocks[usize::from(point.block)];
            add(&mut steps[usize::from(first + point.done)], count);
            add(
                &mut steps[usize::from(if point.probed { first + length } else { first })],
                count.wrapping_neg(),
            );
        }
        for chord in &self.chords {
            let count = read(chord.meter).cast_signed();
            add(&mut surplus[usize::from(chord.from)], count.wrapping_neg());
            add(&mut surplus[usize::from(chord.to)], count);
            if chord.is_block {
                counts[usize::from(chord.from / 2)] = count;
            }
        }
        self.tree.solve(&mut surplus, &mut counts);
        let mut correction = 0i64;
        for (&block, count) in self.blocks.iter().zip(counts) {
            let mut address = block.address.wrapping_sub(self.bias);
            for (&length, step) in self.lengths_of(block).iter().zip(&steps[usize::from(block.first)..]) {
                add(&mut correction, *step);
                // A thread that vanished without a last stop can leave a path one short.
                if count.wrapping_add(correction) > 0 {
                    report(address, count.wrapping_add(correction).cast_unsigned());
                }
                address = address.wrapping_add(length.into());
            }
        }
        for (address, count) in system_calls.by_ref().filter(|&(_, count)| count > 0) {
            report(address.wrapping_sub(self.bias), count);
        }
    }
}
