//! What it takes to turn the `rcx` of a `rep` instruction into bytes.

use iced_x86::{Instruction, OpKind};

/// The form of a string instruction with a `rep` prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RepOperands {
    /// How many bytes each iteration covers.
    pub element_bytes: u8,
    /// Whether it is a comparison, which may end before its count is used up.
    pub may_stop_early: bool,
    has_32_bit_addresses: bool,
}

impl RepOperands {
    /// The form of `instruction`.
    pub fn of(instruction: &Instruction) -> Self {
        let is_narrow = |kind| matches!(kind, OpKind::MemorySegESI | OpKind::MemoryESEDI);
        Self {
            element_bytes: instruction.memory_size().size() as u8,
            may_stop_early: instruction.rflags_modified() != 0,
            has_32_bit_addresses: instruction.op_kinds().any(is_narrow),
        }
    }

    /// The bits of `rcx` that count its iterations.
    #[inline]
    pub fn counter_mask(self) -> u64 {
        if self.has_32_bit_addresses { u32::MAX.into() } else { u64::MAX }
    }
}
