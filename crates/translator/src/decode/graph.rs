//! The control-flow graph of a fragment that is yet to be emitted.

use super::footprint::Footprint;
use super::reader::CodeReader;
use super::relocate::{Rewriter, Rewritten};
use super::source::EmulationId;
use iced_x86::{Code, Instruction, Register};
use std::ops::Range;
use whycpu_address::RunAddress;

/// The basic blocks of one fragment. Its buffers serve one fragment after another.
pub struct FlowGraph {
    pub instructions: Vec<DecodedInstruction>,
    /// One for each instruction if they are simulated, and otherwise none.
    pub footprints: Vec<Footprint>,
    /// In the order in which they will be emitted. At first that is the entry, the blocks above it by address,
    /// and then those below it.
    pub blocks: Vec<BasicBlock>,
    /// Whether its jumps and returns may land on another stack, or far up this one.
    pub moves_stack: bool,
    /// Whether it is entered by such a jump from its own function, and so may return on another stack.
    pub follows_stack_switch: bool,
    /// Whether it jumps to an address that it has just popped.
    pub returns_by_jump: bool,
    pub reader: CodeReader,
    pub rewriter: Rewriter,
    /// The branch targets that discovery has yet to look at.
    pub(super) pending: Vec<RunAddress>,
}

/// One instruction of the program.
pub struct DecodedInstruction {
    pub instruction: Instruction,
    pub treatment: Treatment,
    pub(super) starts_block: bool,
    /// The number of the block that it starts, once the blocks are formed.
    pub(super) block: Option<u16>,
    /// Set if it ends a block whatever follows it.
    pub(super) terminator: Option<Terminator>,
}

/// How an instruction gets into the cache.
pub enum Treatment {
    Copy,
    /// As a copy whose RIP-relative displacement, which starts at this byte, is adjusted.
    CopyRipRelative(u8),
    Rewrite(Rewritten),
    /// As a copy between log records of `rcx`, which tell its iterations.
    Repeat,
}

/// Instructions that always run together.
#[derive(Clone)]
pub struct BasicBlock {
    pub addresses: Range<RunAddress>,
    /// Its part of [`FlowGraph::instructions`].
    pub instructions: Range<usize>,
    pub terminator: Terminator,
    /// The last of its instructions that overwrites all flags and reads none. Added code just before that one may
    /// change the flags.
    pub flag_killer: Option<usize>,
    /// Whether the flags on entry will be overwritten unread, on every path.
    pub flags_dead: bool,
    /// Whether its branch's successors are swapped, so that its condition must be inverted.
    pub is_inverted: bool,
    /// In code that can change, whether the check of the block before covers this one too.
    pub shares_check: bool,
}

/// Where control goes after a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Successor {
    Block(usize),
    /// To code that is not in this fragment.
    Outside(RunAddress),
}

/// How a block ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Terminator {
    FallThrough(Successor),
    Jump(Successor),
    Branch {
        taken: Successor,
        next: Successor,
    },
    Call {
        next: Successor,
    },
    IndirectJump,
    Return,
    SystemCall {
        next: Successor,
    },
    /// With an instruction that the translator's caller carries out.
    Emulated(EmulationId),
    /// With an instruction that is single-stepped in its original place.
    SingleStep,
}

impl FlowGraph {
    pub fn new() -> Self {
        Self {
            instructions: Vec::new(),
            footprints: Vec::new(),
            blocks: Vec::new(),
            moves_stack: false,
            follows_stack_switch: false,
            returns_by_jump: false,
            reader: CodeReader::new(),
            rewriter: Rewriter::new(),
            pending: Vec::new(),
        }
    }

    #[inline]
    pub fn instructions_of(&self, block: &BasicBlock) -> &[DecodedInstruction] {
        &self.instructions[block.instructions.clone()]
    }

    /// The instruction by which a block branches, jumps or calls.
    pub fn last_of(&self, block: usize) -> &Instruction {
        &self.instructions[self.blocks[block].instructions.end - 1].instruction
    }

    /// If it is nothing but a jump through a pointer, as a PLT stub is, the address of the pointer.
    pub fn stub_pointer(&self) -> Option<RunAddress> {
        let jump = match &self.instructions[..] {
            [jump] => &jump.instruction,
            [marker, jump] if marker.instruction.code() == Code::Endbr64 => &jump.instruction,
            _ => return None,
        };
        (jump.is_jmp_near_indirect() && jump.memory_base() == Register::RIP && !jump.has_segment_prefix())
            .then(|| RunAddress(jump.ip_rel_memory_address()))
    }

    /// Whether the flags may be changed on the way to `successor`.
    #[inline]
    pub fn flags_are_dead(&self, successor: Successor) -> bool {
        matches!(successor, Successor::Block(block) if self.blocks[block].flags_dead)
    }
}

impl DecodedInstruction {
    #[inline]
    pub fn address(&self) -> RunAddress {
        RunAddress(self.instruction.ip())
    }

    #[inline]
    pub fn next_address(&self) -> RunAddress {
        RunAddress(self.instruction.next_ip())
    }
}

impl BasicBlock {
    pub(super) fn new(
        addresses: Range<RunAddress>,
        instructions: Range<usize>,
        terminator: Terminator,
    ) -> Self {
        Self {
            addresses,
            instructions,
            terminator,
            flag_killer: None,
            flags_dead: false,
            is_inverted: false,
            shares_check: false,
        }
    }
}

impl Successor {
    #[inline]
    pub fn block(self) -> Option<usize> {
        match self {
            Self::Block(block) => Some(block),
            Self::Outside(_) => None,
        }
    }

    #[inline]
    pub(super) fn outside(self) -> Option<RunAddress> {
        match self {
            Self::Outside(address) => Some(address),
            Self::Block(_) => None,
        }
    }
}

impl Terminator {
    /// Whether its instruction follows the block and is no part of it. Such an instruction may not complete in the
    /// cache, and is counted by whoever carries it out.
    #[inline]
    pub fn is_after_block(self) -> bool {
        matches!(self, Self::SystemCall { .. } | Self::Emulated(_) | Self::SingleStep)
    }

    /// Visits each successor. That of a call is where it returns to.
    #[inline(always)]
    pub fn each_successor(&mut self, mut visit: impl FnMut(&mut Successor)) {
        match self {
            Self::Branch { taken, next } => [taken, next].into_iter().for_each(visit),
            Self::FallThrough(next) | Self::Jump(next) | Self::Call { next } | Self::SystemCall { next } => {
                visit(next)
            }
            Self::IndirectJump | Self::Return | Self::Emulated(_) | Self::SingleStep => {}
        }
    }
}
