//! Finds a function's usual path, if that has no call and no loop.
//!
//! The cost of such a leaf follows from the number of its calls, so its frame is begun but never opened, and its
//! return charges nothing. A thread that strays from the path, or is stopped on it, opens the frame then.

use super::discover::{Block, Draft, End, Target};
use super::heat::Heat;
use iced_x86::{Code, Instruction, InstructionInfoFactory, OpAccess, Register, UsedRegister};

/// A call that strays costs about twice as much more as one that does not saves.
const LEAST_CHANCE: f32 = 0.7;
const MAX_INSTRUCTIONS: usize = 100;

pub struct Leaf {
    /// Each leads to the next, or out of the region.
    pub blocks: Vec<Block>,
    /// Whether it is sure to return to its caller.
    pub keeps_return_address: bool,
}

/// The leaf that starts at block `entry`.
pub fn find(draft: &Draft, heat: &[Heat], entry: usize) -> Option<Leaf> {
    let (mut blocks, mut length, mut chance, mut index) = (Vec::new(), 0, 1.0, entry);
    while chance >= LEAST_CHANCE && length < MAX_INSTRUCTIONS && !draft.moves_stack {
        let mut block = draft.blocks[index].clone();
        length += block.instructions.len();
        let following = Target::Block(blocks.len() + 1);
        let outside = |target: Target| {
            target.block().map_or(target, |block| Target::Outside(draft.blocks[block].addresses.start))
        };
        let onward;
        (onward, block.end) = match block.end {
            End::Return if draft.last_of(index).code() == Code::Retnq => {
                blocks.push(block);
                let decoded = blocks.iter().flat_map(|block| &draft.instructions[block.instructions.clone()]);
                let keeps_return_address = keep_return_address(decoded.map(|decoded| &decoded.instruction));
                return Some(Leaf { blocks, keeps_return_address }).filter(|_| length < MAX_INSTRUCTIONS);
            }
            End::Next(next) => (next, End::Next(following)),
            End::Jump(next) => (next, End::Jump(following)),
            End::Branch { taken, next } if draft.last_of(index).is_jcc_short_or_near() => {
                let share = heat[index].taken / heat[index].runs.max(1.0);
                let (usual, other) = if share > 0.5 { (taken, next) } else { (next, taken) };
                block.is_inverted ^= share > 0.5;
                chance *= share.max(1.0 - share);
                (usual, End::Branch { taken: outside(other), next: following })
            }
            _ => return None,
        };
        blocks.push(block);
        index = onward.block()?;
    }
    None
}

/// Whether `instructions` end with the stack pointer as it began, and write nothing but what they push.
fn keep_return_address<'a>(instructions: impl Iterator<Item = &'a Instruction>) -> bool {
    let (mut factory, mut depth) = (InstructionInfoFactory::new(), 0u32);
    let only_reads = |access| matches!(access, OpAccess::Read | OpAccess::CondRead);
    for instruction in instructions {
        let info = factory.info(instruction);
        let moves_stack = |used: &UsedRegister| {
            used.register().full_register() == Register::RSP && !only_reads(used.access())
        };
        match instruction.code() {
            Code::Retnq => return depth == 0,
            Code::Push_r64 => depth += 1,
            Code::Pop_r64 if depth > 0 && instruction.op0_register() != Register::RSP => depth -= 1,
            _ if info.used_registers().iter().any(moves_stack) => return false,
            _ if info.used_memory().iter().all(|used| only_reads(used.access())) => {}
            _ => return false,
        }
    }
    false
}
