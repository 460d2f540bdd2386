//! What is known of basic blocks before they run, and simulating one run of a block.

use crate::events::{Event, EventCounts, EventSet};
use crate::simulator::Simulator;

/// The most accesses that a block may make.
pub const MAX_ACCESSES: usize = 16;

/// An access of memory, but for its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// How many bytes it covers. Not 0.
    pub bytes: u8,
    /// Whether it only writes.
    pub is_write: bool,
}

/// How an instruction branches. A branch is known by the low half of its link-time address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Branch {
    /// It is neither conditional nor indirect, or it is a return.
    #[default]
    None,
    /// It is taken or not.
    Conditional(u32),
    /// Its target is computed.
    Indirect(u32),
    /// It counts as a branch, and is taken to be predicted right.
    Unpredicted,
}

/// What every run of an instruction does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Instruction {
    /// Its size.
    pub length: u8,
    /// How many reads it makes. They come before its writes.
    pub reads: u8,
    /// How many writes it makes.
    pub writes: u8,
    /// Whether it counts as a branch.
    pub is_branch: bool,
    /// The cycles that it takes beyond an ordinary instruction's.
    pub slow_cycles: u16,
}

impl Instruction {
    /// The events that it causes in so many `runs`, whatever the caches and the predictor hold.
    pub fn fixed_events(self, runs: u64) -> EventCounts {
        let mut counts = EventCounts::default();
        for (event, count) in Event::ALL.into_iter().zip(self.fixed()) {
            counts[event] = runs.wrapping_mul(count.into());
        }
        counts
    }

    /// The counts of the first four events in one run.
    fn fixed(self) -> [u16; 4] {
        [self.reads.into(), self.writes.into(), self.is_branch.into(), self.slow_cycles]
    }
}

/// Instructions that run together, and lie in at most two lines of the instruction cache.
#[derive(Clone, Copy, Debug, Default)]
pub struct Block {
    address: u64,
    /// The sum of its instructions' [`Instruction::fixed`].
    fixed: [u16; 4],
    branch: Branch,
    first_instruction: u32,
    first_access: u32,
    instructions: u8,
    /// Its size. 0 where there is no block.
    length: u8,
}

impl Block {
    /// How many addresses a run of it logs.
    #[inline(always)]
    pub fn accesses(&self) -> usize {
        usize::from(self.fixed[0] + self.fixed[1])
    }
}

/// The blocks of a program, under numbers that their owner gives them.
#[derive(Default)]
pub struct BlockTable {
    blocks: Vec<Block>,
    instructions: Vec<Instruction>,
    accesses: Vec<Access>,
}

impl BlockTable {
    /// Adds the block at `address`, whose last instruction is `branch`. Its `number` must be above all others.
    pub fn add(
        &mut self,
        number: u32,
        address: u64,
        instructions: impl Iterator<Item = Instruction>,
        accesses: impl Iterator<Item = Access>,
        branch: Branch,
    ) {
        let (first_instruction, first_access) = (self.instructions.len() as u32, self.accesses.len() as u32);
        let mut block = Block { address, branch, first_instruction, first_access, ..Block::default() };
        for instruction in instructions {
            self.instructions.push(instruction);
            (block.instructions, block.length) = (block.instructions + 1, block.length + instruction.length);
            block.fixed.iter_mut().zip(instruction.fixed()).for_each(|(sum, count)| *sum += count);
        }
        self.accesses.extend(accesses);
        self.blocks.resize(number as usize, Block::default());
        self.blocks.push(block);
    }

    /// The block with `number`, unless there is none or it is empty.
    #[inline(always)]
    pub fn get(&self, number: u32) -> Option<&Block> {
        self.blocks.get(number as usize).filter(|block| block.length > 0)
    }

    /// The instructions of `block`.
    #[inline]
    pub fn instructions(&self, block: &Block) -> &[Instruction] {
        &self.instructions[block.first_instruction as usize..][..block.instructions.into()]
    }

    #[inline(always)]
    fn accesses(&self, block: &Block) -> &[Access] {
        &self.accesses[block.first_access as usize..][..block.accesses()]
    }

    /// How far into `block` the instruction lies that makes the access with `index`. Past the accesses, that is the
    /// last instruction.
    fn offset_of(&self, block: &Block, index: usize) -> u8 {
        let (mut offset, mut made) = (0, 0);
        for instruction in &self.instructions(block)[..usize::from(block.instructions) - 1] {
            made += usize::from(instruction.reads + instruction.writes);
            offset += if made <= index { instruction.length } else { 0 };
        }
        offset
    }
}

impl Simulator {
    /// Simulates a run of `block` that has accessed `addresses`, and whose branch has had `outcome`.
    ///
    /// It adds every event to `counts`. Those that are not [fixed](Instruction::fixed_events) it also gives to `record`,
    /// with how far into the block their instruction lies.
    #[inline(always)]
    pub fn run_block(
        &mut self,
        (table, block): (&BlockTable, &Block),
        (addresses, outcome): (impl Iterator<Item = u64>, u32),
        counts: &mut EventCounts,
        mut record: impl FnMut(u8, EventSet),
    ) {
        // Unless the code is sure to hit, its misses have to reach the last level in turn with those of the data.
        if !(self.i1.try_hit(block.address, 1)
            && self.i1.try_hit(block.address + u64::from(block.length) - 1, 1))
        {
            return self.run_instructions((table, block), usize::MAX, (addresses, outcome), counts, record);
        }
        for (event, count) in Event::ALL.into_iter().zip(block.fixed) {
            counts[event] = counts[event].wrapping_add(count.into());
        }
        let mut note = |index, events: EventSet| {
            if !events.is_empty() {
                counts.add(events, 1);
                record(table.offset_of(block, index), events);
            }
        };
        for (index, (address, &access)) in addresses.zip(table.accesses(block)).enumerate() {
            note(index, self.access(address, access));
        }
        note(usize::MAX, self.branch(block.branch, outcome));
    }

    /// As [`Self::run_block`], for a run that has ended after `done` instructions at most.
    #[inline(never)]
    pub fn run_instructions(
        &mut self,
        (table, block): (&BlockTable, &Block),
        done: usize,
        (addresses, outcome): (impl Iterator<Item = u64>, u32),
        counts: &mut EventCounts,
        mut record: impl FnMut(u8, EventSet),
    ) {
        let (mut accesses, mut offset) = (addresses.zip(table.accesses(block)), 0);
        for &instruction in table.instructions(block).iter().take(done) {
            let mut note = |events: EventSet| {
                if !events.is_empty() {
                    counts.add(events, 1);
                    record(offset, events);
                }
            };
            note(self.fetch(block.address + u64::from(offset), instruction.length));
            for (address, &access) in accesses.by_ref().take((instruction.reads + instruction.writes).into())
            {
                note(self.access(address, access));
            }
            if instruction.is_branch {
                note(self.branch(block.branch, outcome));
            }
            for (event, count) in Event::ALL.into_iter().zip(instruction.fixed()) {
                counts[event] = counts[event].wrapping_add(count.into());
            }
            offset += instruction.length;
        }
    }
}
