//! Simulates one run of a block. This is the inner loop, and all but its rare paths are inlined into the caller's.

use crate::blocks::{Block, BlockTable, Branch, Instruction};
use crate::events::{Event, EventCounts, EventSet};
use crate::simulator::{Simulator, TICK};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// What in a block has caused an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cause(u8);

impl Cause {
    const BRANCH: Self = Self(u8::MAX);
    /// The causes from here on are fetches, by how far into the block they lie. Those below are accesses, in order.
    const FIRST_FETCH: u8 = 128;
}

impl BlockTable {
    /// How far into `block` the instruction lies that `cause` belongs to.
    pub fn offset_of(&self, block: &Block, cause: Cause) -> u8 {
        if cause != Cause::BRANCH && cause.0 >= Cause::FIRST_FETCH {
            return cause.0 - Cause::FIRST_FETCH;
        }
        let (mut offset, mut made) = (0, 0);
        for instruction in self.instructions(block).split_last().map_or(&[][..], |(_, before)| before) {
            made += instruction.reads + instruction.writes;
            offset += if made <= cause.0 { instruction.length } else { 0 };
        }
        offset
    }
}

/// The addresses that a run of a block has accessed, and the outcome of its branch as [`Simulator::branch`] takes it.
type Run<'a> = (&'a [AtomicU64], u32);

impl Simulator {
    /// Simulates a run of `block`, and adds every event to `counts`. It also gives those to `record` that are not
    /// [fixed](Instruction::fixed_events).
    #[inline(always)]
    pub fn run_block(
        &mut self,
        (table, block): (&BlockTable, &Block),
        (addresses, outcome): Run,
        counts: &mut EventCounts,
        mut record: impl FnMut(Cause, EventSet),
    ) {
        counts.add_first(block.fixed, 1);
        let mut note = |cause, events: EventSet| {
            if !events.is_empty() {
                counts.add(events, 1);
                record(cause, events);
            }
        };
        let (mut now, last_byte) = (self.clock + TICK, block.address + u64::from(block.length) - 1);
        if self.i1.try_hit(block.address, 1, now) && self.i1.try_hit(last_byte, 1, now + 1) {
            for (index, (address, access)) in addresses.iter().zip(table.accesses(block)).enumerate() {
                let address = address.load(Relaxed);
                now += TICK;
                if !self.d1.try_hit(address, access.bytes, now) {
                    note(Cause(index as u8), self.access_by_search(address, *access, now));
                }
            }
            self.clock = now + 1;
        } else {
            self.clock = now;
            self.fetch_and_access((table, block), usize::MAX, addresses, &mut note);
        }
        if let Branch::Conditional(key) = block.branch {
            if self.predictor.mispredicts_direction(key, outcome % 2 == 1) {
                note(Cause::BRANCH, Event::Misprediction.into());
            }
        } else if let Branch::Indirect(_) = block.branch {
            note(Cause::BRANCH, self.branch(block.branch, outcome));
        }
    }

    /// As [`Self::run_block`], for a run that was stopped after `done` instructions, and so before any branch.
    pub fn run_instructions(
        &mut self,
        (table, block): (&BlockTable, &Block),
        done: usize,
        (addresses, _): Run,
        counts: &mut EventCounts,
        mut record: impl FnMut(Cause, EventSet),
    ) {
        table
            .instructions(block)
            .iter()
            .take(done)
            .for_each(|instruction| counts.add_first(instruction.fixed(), 1));
        self.fetch_and_access((table, block), done, addresses, &mut |cause, events: EventSet| {
            if !events.is_empty() {
                counts.add(events, 1);
                record(cause, events);
            }
        });
    }

    /// Fetches the first `done` instructions of a block and makes their accesses, each in its turn. Misses of code and
    /// of data then reach the last level in the same order however the code is cut into blocks.
    #[cold]
    #[inline(never)]
    fn fetch_and_access(
        &mut self,
        (table, block): (&BlockTable, &Block),
        done: usize,
        addresses: &[AtomicU64],
        note: &mut impl FnMut(Cause, EventSet),
    ) {
        let instructions = table.instructions(block).get(..done).unwrap_or(table.instructions(block));
        // Only the first instruction and the one that reaches the next line can change what the cache holds.
        let in_first_line = self.i1.line_bytes() - block.address % self.i1.line_bytes();
        let (mut offset, mut made, mut crossing) = (0, 0, None);
        for &Instruction { length, reads, writes, .. } in instructions {
            if u64::from(offset + length) > in_first_line {
                crossing = crossing.or(Some((offset, length, made)));
            }
            (offset, made) = (offset + length, made + usize::from(reads + writes));
        }
        let mut accesses = addresses.iter().zip(table.accesses(block)).zip(0..);
        let first =
            instructions.first().map(|first| (0, first.length, crossing.map_or(made, |(.., before)| before)));
        let second = crossing.map(|(offset, length, before)| (offset, length, made - before));
        for (offset, length, count) in first.into_iter().chain(second) {
            note(Cause(Cause::FIRST_FETCH + offset), self.fetch(block.address + u64::from(offset), length));
            for ((address, &access), index) in accesses.by_ref().take(count) {
                note(Cause(index), self.access(address.load(Relaxed), access));
            }
        }
    }
}
