//! Liveness of the status flags. Where they are dead, added code can use `inc` and `cmp`, which is shorter.

use super::graph::{FlowGraph, Terminator};
use iced_x86::{Instruction, Mnemonic, RflagsBits};

const STATUS_FLAGS: u32 =
    RflagsBits::OF | RflagsBits::SF | RflagsBits::ZF | RflagsBits::AF | RflagsBits::CF | RflagsBits::PF;

/// What a block first does with the flags.
#[derive(Clone, Copy, PartialEq, Eq)]
enum FirstUse {
    Reads,
    Overwrites,
}

impl FlowGraph {
    /// Sets `flags_dead` and `flag_killer` in each block.
    pub(super) fn find_dead_flags(&mut self) {
        // For each block, whether the flags on entry are live only if they are on exit.
        let mut passes_flags = Vec::with_capacity(self.blocks.len());
        for block in &mut self.blocks {
            let mut first_use = None;
            for (index, decoded) in self.instructions[block.instructions.clone()].iter().enumerate() {
                if decoded.instruction.rflags_read() & STATUS_FLAGS != 0 {
                    first_use.get_or_insert(FirstUse::Reads);
                } else if kills_flags(&decoded.instruction) {
                    first_use.get_or_insert(FirstUse::Overwrites);
                    block.flag_killer = Some(index);
                }
            }
            block.flags_dead = first_use == Some(FirstUse::Overwrites);
            passes_flags.push(first_use.is_none());
        }
        // Stopping before the fixed point is safe: it only takes some dead flags for live.
        for _ in 0..2 {
            for index in (0..self.blocks.len()).rev().filter(|&index| passes_flags[index]) {
                self.blocks[index].flags_dead = match self.blocks[index].terminator {
                    Terminator::FallThrough(next) | Terminator::Jump(next) => self.flags_are_dead(next),
                    _ => false,
                };
            }
        }
    }
}

/// Shifts and `rep` may leave the flags alone, and `inc` keeps the carry, so only these are trusted.
fn kills_flags(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    let mnemonic = instruction.mnemonic();
    matches!(mnemonic, Add | Sub | Cmp | And | Or | Xor | Test | Neg | Popcnt)
        || matches!(mnemonic, Ptest | Vptest | Kortestd | Kortestq)
        || matches!(mnemonic, Comisd | Comiss | Ucomisd | Ucomiss | Vcomisd | Vcomiss | Vucomisd | Vucomiss)
}
