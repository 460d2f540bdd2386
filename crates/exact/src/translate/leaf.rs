//! Finds a function's usual path, if that can run without a frame.
//!
//! Such a leaf makes no call, has no loop, and never looks at its return address. So the continuation can stay
//! on the stack for its `ret`, and the cost of the path follows from the number of calls. A thread that strays
//! from the path, or is stopped on it, gets its frame then.

use super::discover::{Block, Draft, End, Target, Treatment};
use super::heat::Heat;
use iced_x86::{Code, Instruction, Mnemonic, OpKind, Register};

/// A call that strays costs about as much more as one that does not saves.
const LEAST_CHANCE: f32 = 0.65;
const MAX_INSTRUCTIONS: usize = 100;

pub struct Leaf {
    /// Each leads to the next, or out of the region.
    pub blocks: Vec<Block>,
    /// For each instruction, how far the stack pointer is below the return address.
    pub depths: Vec<i32>,
}

/// The leaf that starts at block `entry`.
pub fn find(draft: &Draft, heat: &[Heat], entry: usize) -> Option<Leaf> {
    let mut leaf = Leaf { blocks: Vec::new(), depths: Vec::new() };
    let (mut stack, mut chance, mut index) = (Stack::default(), 1.0, entry);
    while chance >= LEAST_CHANCE && leaf.depths.len() < MAX_INSTRUCTIONS {
        let mut block = draft.blocks[index].clone();
        for decoded in &draft.instructions[block.instructions.clone()] {
            leaf.depths.push(stack.depth);
            stack = stack
                .after(&decoded.instruction)
                .filter(|_| !matches!(decoded.treatment, Treatment::Repeat))?;
        }
        let following = Target::Block(leaf.blocks.len() + 1);
        let outside = |target: Target| {
            target.block().map_or(target, |block| Target::Outside(draft.blocks[block].addresses.start))
        };
        let onward;
        (onward, block.end) = match block.end {
            End::Return => {
                leaf.blocks.push(block);
                return Some(leaf);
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
        leaf.blocks.push(block);
        index = onward.block()?;
    }
    None
}

/// How far below the return address the registers point.
#[derive(Clone, Copy, Default)]
struct Stack {
    depth: i32,
    /// Set while `rbp` is a frame pointer.
    frame: Option<i32>,
}

impl Stack {
    /// `None` if `instruction` may get at the return address, but to return by it, or does anything unusual.
    fn after(self, instruction: &Instruction) -> Option<Self> {
        let (first, second) = (instruction.op0_register(), instruction.op1_register());
        let lower = |bytes: i64| {
            let depth = i32::try_from(i64::from(self.depth) + bytes).ok().filter(|&depth| depth >= 0)?;
            Some(Self { depth, ..self })
        };
        let constant = || instruction.immediate(1).cast_signed();
        match instruction.code() {
            Code::Retnq => Some(self).filter(|_| self.depth == 0),
            Code::Push_r64 if self.depth_of(first).is_none() => lower(8),
            Code::Pop_r64 if first == Register::RBP => Some(Self { frame: None, ..lower(-8)? }),
            Code::Pop_r64 if first != Register::RSP => lower(-8),
            Code::Leaveq => Some(Self { depth: self.frame.filter(|&frame| frame >= 8)? - 8, frame: None }),
            Code::Sub_rm64_imm8 | Code::Sub_rm64_imm32 if first == Register::RSP => lower(constant()),
            Code::Add_rm64_imm8 | Code::Add_rm64_imm32 if first == Register::RSP => lower(-constant()),
            Code::Mov_rm64_r64 | Code::Mov_r64_rm64 if (first, second) == (Register::RBP, Register::RSP) => {
                Some(Self { frame: Some(self.depth), ..self })
            }
            _ => Some(self).filter(|_| !instruction.is_stack_instruction() && self.is_spared_by(instruction)),
        }
    }

    /// Whether `instruction` uses the two registers only to reach other places than the return address.
    fn is_spared_by(self, instruction: &Instruction) -> bool {
        let operands =
            (0..instruction.op_count()).filter(|&operand| instruction.op_kind(operand) == OpKind::Register);
        let mut others =
            operands.map(|operand| instruction.op_register(operand)).chain([instruction.memory_index()]);
        if others.any(|register| self.depth_of(register).is_some()) {
            return false;
        }
        self.depth_of(instruction.memory_base()).is_none_or(|depth| {
            let start = instruction.memory_displacement64().cast_signed() - i64::from(depth);
            let bytes = instruction.memory_size().size() as i64;
            // `lea` has no size, and `bt` reaches further than its own.
            let is_bounded = bytes > 0
                && instruction.memory_index() == Register::None
                && instruction.memory_base().size() == 8
                && !matches!(
                    instruction.mnemonic(),
                    Mnemonic::Bt | Mnemonic::Btc | Mnemonic::Btr | Mnemonic::Bts
                );
            is_bounded && (start + bytes <= 0 || start >= 8)
        })
    }

    fn depth_of(self, register: Register) -> Option<i32> {
        match register.full_register() {
            Register::RSP => Some(self.depth),
            Register::RBP => self.frame,
            _ => None,
        }
    }
}
