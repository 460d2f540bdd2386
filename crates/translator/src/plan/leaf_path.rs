//! Finds a function's usual path, if that has no call and no loop.
//!
//! The cost of such a path follows from the number of calls. So a leaf fragment fills in its shadow frame but does
//! not push it, and its return charges nothing. A thread that leaves the path, or is stopped on it, pushes the frame
//! then.

use super::frequency::Frequency;
use crate::decode::{BasicBlock, FlowGraph, Successor, Terminator, Treatment};
use iced_x86::{Code, Instruction, InstructionInfoFactory, OpAccess, Register, UsedRegister};

/// The share of calls that must keep to the path. One that leaves it loses about twice what one that stays gains.
const LEAST_CHANCE: f32 = 0.7;
const MAX_INSTRUCTIONS: usize = 100;

/// The usual path through a function, from an entry to a return.
pub struct LeafPath {
    /// Each leads to the next, or out of the fragment.
    pub(crate) blocks: Vec<BasicBlock>,
    /// Whether it is sure to return to its caller.
    pub(crate) keeps_return_address: bool,
}

impl LeafPath {
    /// The path that starts at block `entry`, if there is one.
    pub(crate) fn find(graph: &FlowGraph, frequencies: &[Frequency], entry: usize) -> Option<Self> {
        let outside = |successor: Successor| {
            successor
                .block()
                .map_or(successor, |block| Successor::Outside(graph.blocks[block].addresses.start))
        };
        let (mut blocks, mut length, mut chance, mut index) = (Vec::new(), 0, 1.0, entry);
        while chance >= LEAST_CHANCE && length < MAX_INSTRUCTIONS && !graph.moves_stack {
            let mut block = graph.blocks[index].clone();
            // The record of a `rep` names the innermost frame, which a leaf has not pushed.
            if graph
                .instructions_of(&block)
                .iter()
                .any(|decoded| matches!(decoded.treatment, Treatment::Repeat))
            {
                return None;
            }
            length += block.instructions.len();
            let following = Successor::Block(blocks.len() + 1);
            let usual;
            (usual, block.terminator) = match block.terminator {
                Terminator::Return if graph.last_of(index).code() == Code::Retnq => {
                    blocks.push(block);
                    let decoded = blocks.iter().flat_map(|block| graph.instructions_of(block));
                    let keeps_return_address =
                        keep_return_address(decoded.map(|decoded| &decoded.instruction));
                    return (length < MAX_INSTRUCTIONS).then_some(Self { blocks, keeps_return_address });
                }
                Terminator::FallThrough(next) => (next, Terminator::FallThrough(following)),
                Terminator::Jump(next) => (next, Terminator::Jump(following)),
                Terminator::Branch { taken, next } if graph.last_of(index).is_jcc_short_or_near() => {
                    let share = frequencies[index].taken / frequencies[index].runs.max(1.0);
                    let (usual, other) = if share > 0.5 { (taken, next) } else { (next, taken) };
                    block.is_inverted ^= share > 0.5;
                    chance *= share.max(1.0 - share);
                    (usual, Terminator::Branch { taken: outside(other), next: following })
                }
                _ => return None,
            };
            blocks.push(block);
            index = usual.block()?;
        }
        None
    }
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
