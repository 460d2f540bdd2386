//! Keeps blocks small enough to be simulated, and finds the registers that each can spare.

use super::footprint::Footprint;
use super::graph::{BasicBlock, DecodedInstruction, FlowGraph, Treatment};
use crate::layout::{Gpr, RegisterSet};
use whycpu_simulator::MAX_ACCESSES;

/// The registers that a block may borrow. Other sequences need `rax` and `rcx`, and `rsp` and `r12` make no short base.
const SPARE: [Gpr; 10] =
    [Gpr(15), Gpr(14), Gpr::R13, Gpr::R9, Gpr::R8, Gpr::RBP, Gpr::RBX, Gpr::RDI, Gpr::RSI, Gpr::RDX];

/// Two registers that no instruction of a block uses. They are spilled while it runs.
#[derive(Clone, Copy, Debug)]
pub struct Borrowed {
    /// It points just past the block's part of the access log.
    pub cursor: Gpr,
    pub scratch: Gpr,
}

/// What some consecutive instructions need together.
#[derive(Clone, Copy, Default)]
pub(super) struct BlockNeeds {
    bytes: usize,
    accesses: usize,
    registers: RegisterSet,
    ends_in_repeat: bool,
}

impl BlockNeeds {
    /// The needs with one more instruction.
    pub fn with(self, decoded: &DecodedInstruction, footprint: &Footprint) -> Self {
        let spilled = match &decoded.treatment {
            Treatment::Rewrite(rewritten) => rewritten.spilled,
            _ => RegisterSet::EMPTY,
        };
        Self {
            bytes: self.bytes + decoded.instruction.len(),
            accesses: self.accesses + footprint.accesses(),
            registers: self.registers | footprint.registers | spilled,
            ends_in_repeat: matches!(decoded.treatment, Treatment::Repeat),
        }
    }

    /// Whether one block of at most `max_bytes` can meet them.
    pub fn fit(self, max_bytes: u8) -> bool {
        self.bytes <= max_bytes.into() && self.accesses <= MAX_ACCESSES && self.borrowed().is_some()
    }

    /// Whether no instruction may follow in the block. A `rep` instruction logs its accesses after the block's.
    pub fn are_final(self) -> bool {
        self.ends_in_repeat
    }

    fn borrowed(self) -> Option<Borrowed> {
        let mut free = SPARE.into_iter().filter(|&register| !self.registers.contains(register));
        Some(Borrowed { cursor: free.next()?, scratch: free.next()? })
    }
}

impl FlowGraph {
    /// The registers that `block` of a simulated fragment can spare.
    pub fn spare_registers(&self, block: &BasicBlock) -> Option<Borrowed> {
        let instructions =
            self.instructions_of(block).iter().zip(&self.footprints[block.instructions.clone()]);
        instructions
            .fold(BlockNeeds::default(), |needs, (decoded, footprint)| needs.with(decoded, footprint))
            .borrowed()
    }
}
