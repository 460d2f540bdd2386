//! Recognises code that switches stacks, returns by a jump, or may change other code.

use super::graph::DecodedInstruction;
use crate::layout::Gpr;
use iced_x86::{Code, Instruction, Mnemonic, OpKind, Register};

/// Follows the instructions of a function to see whether it switches fibers. Such a function makes no call, and
/// takes the stack pointer from an argument or from memory outside its frame.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum FiberSwitchDetector {
    /// It has seen neither a call nor such a load.
    #[default]
    Undecided,
    /// The stack pointer has been loaded.
    Switching,
    /// The function makes a call.
    Ordinary,
}

/// The instruction that ends a switch of fibers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SwitchEnd {
    /// A plain `ret`.
    Return,
    /// A jump through this register.
    Jump(Gpr),
}

impl FiberSwitchDetector {
    /// Takes the function's next instruction, and tells whether it ends a switch.
    pub fn follow(&mut self, instruction: &Instruction) -> Option<SwitchEnd> {
        let is_foreign = match instruction.op1_kind() {
            OpKind::Memory => !is_on_stack(instruction),
            _ => matches!(instruction.op1_register(), Register::RDI | Register::RSI),
        };
        match (instruction.mnemonic(), *self) {
            (Mnemonic::Call, _) => *self = Self::Ordinary,
            (_, Self::Undecided) if is_foreign && loads_stack_pointer(instruction) => *self = Self::Switching,
            (Mnemonic::Ret, Self::Switching) if instruction.op_count() == 0 => {
                return Some(SwitchEnd::Return);
            }
            (Mnemonic::Jmp, Self::Switching) if instruction.op0_register().is_gpr64() => {
                return Gpr::containing(instruction.op0_register()).map(SwitchEnd::Jump);
            }
            _ => {}
        }
        None
    }
}

/// Whether it sets the stack pointer to anything but a place in the running function's frame.
#[inline]
pub(super) fn loads_stack_pointer(instruction: &Instruction) -> bool {
    let (first, second) = (instruction.op0_register(), instruction.op1_register());
    match instruction.mnemonic() {
        Mnemonic::Mov | Mnemonic::Pop => first == Register::RSP && second != Register::RBP,
        Mnemonic::Lea => first == Register::RSP && !is_on_stack(instruction),
        Mnemonic::Xchg => first == Register::RSP || second == Register::RSP,
        _ => false,
    }
}

/// Whether it jumps to an address that one of the last few instructions `before` it has popped.
#[inline]
pub(super) fn returns_by_jump(instruction: &Instruction, before: &[DecodedInstruction]) -> bool {
    let pops_target = |DecodedInstruction { instruction: pop, .. }: &DecodedInstruction| {
        pop.code() == Code::Pop_r64 && pop.op0_register() == instruction.op0_register()
    };
    instruction.is_jmp_near_indirect() && before.iter().rev().take(4).any(pops_target)
}

/// Whether it stores anywhere but on the stack.
pub(super) fn may_write_code(instruction: &Instruction) -> bool {
    let stores = match instruction.op0_kind() {
        OpKind::Memory => {
            !matches!(instruction.mnemonic(), Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Nop | Mnemonic::Push)
        }
        kind => kind == OpKind::MemoryESRDI,
    };
    stores && !is_on_stack(instruction)
}

#[inline]
fn is_on_stack(instruction: &Instruction) -> bool {
    matches!(instruction.memory_base(), Register::RSP | Register::RBP)
}
