//! What is known of basic blocks before they run.

use crate::events::EventCounts;
use crate::predictor::{BranchKey, hash};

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

/// How an instruction branches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Branch {
    /// It is neither conditional nor indirect, or it is a return.
    #[default]
    None,
    /// It is taken or not.
    Conditional(BranchKey),
    /// Its target is computed.
    Indirect(BranchKey),
    /// It counts as a branch, and is taken to be predicted right.
    Unpredicted,
}

impl Branch {
    /// What the branch that was linked at `address` is known by.
    pub fn key(address: u64) -> BranchKey {
        hash(address, BranchKey::BITS) as BranchKey
    }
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
        counts.add_first(self.fixed(), runs);
        counts
    }

    /// The counts of the first four events in one run.
    pub(crate) fn fixed(self) -> [u16; 4] {
        [self.reads.into(), self.writes.into(), self.is_branch.into(), self.slow_cycles]
    }
}

/// Instructions that run together, and lie in at most two lines of the instruction cache.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(32))]
pub struct Block {
    pub(crate) address: u64,
    /// The sum of its instructions' [`Instruction::fixed`].
    pub(crate) fixed: [u16; 4],
    pub(crate) branch: Branch,
    first_instruction: u32,
    first_access: u32,
    instructions: u8,
    accesses: u8,
    /// Its size. 0 where there is no block.
    pub(crate) length: u8,
}

impl Block {
    /// How many addresses a run of it logs.
    #[inline(always)]
    pub fn accesses(&self) -> usize {
        self.accesses.into()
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
            block.accesses += instruction.reads + instruction.writes;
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
    pub(crate) fn accesses(&self, block: &Block) -> &[Access] {
        &self.accesses[block.first_access as usize..][..block.accesses()]
    }
}
