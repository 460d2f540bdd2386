//! Finds the caller of a frame that is half built or half gone, from the x86-64 instructions around it.

use crate::registers::{DWARF_NUMBERS, caller};
use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, Mnemonic, OpKind, Register};
use whycpu_symbols::{GeneratedFrame, Registers};

/// How much code an epilogue has at most.
pub(super) const EPILOGUE_BYTES: usize = 48;
const RSP: usize = 4;
const RBP: usize = 5;

/// The caller, if `code` leads straight from the instruction of `frame` to a return or to a jump through a register.
pub(super) fn epilogue(code: &[u8], frame: &GeneratedFrame) -> Option<Registers> {
    let mut values = DWARF_NUMBERS.map(|number| frame.registers.get(number));
    let pop = |values: &mut [Option<u64>; 16]| {
        let top = values[RSP]?;
        values[RSP] = top.checked_add(8);
        frame.word(top).ok()
    };
    for instruction in Decoder::new(64, code, DecoderOptions::NONE) {
        let number = |register: Register| register.is_gpr().then(|| register.full_register().number());
        let value = |register| values.get(number(register)?).copied().flatten();
        let (target, source) = (instruction.op0_register(), instruction.op1_register());
        let result = match instruction.code() {
            Code::Retnq => return Some(caller(pop(&mut values)?, values[RSP]?, values[RBP])),
            Code::Jmp_rm64 => return Some(caller(value(target)?, values[RSP]?, values[RBP])),
            Code::Leaveq => {
                values[RSP] = values[RBP];
                values[RBP] = pop(&mut values);
                continue;
            }
            Code::Pop_r64 => pop(&mut values),
            Code::Add_rm64_imm8 | Code::Add_rm64_imm32 => {
                value(target).map(|old| old.wrapping_add(instruction.immediate(1)))
            }
            Code::Mov_r64_rm64 | Code::Mov_rm64_r64 if instruction.op1_kind() == OpKind::Register => {
                value(source)
            }
            Code::Mov_r64_rm64 if instruction.memory_index() == Register::None => {
                let base = value(instruction.memory_base());
                base.and_then(|base| frame.word(base.wrapping_add(instruction.memory_displacement64())).ok())
            }
            _ if matches!(instruction.mnemonic(), Mnemonic::Cmp | Mnemonic::Test) => continue,
            _ if instruction.is_stack_instruction() => return None,
            _ if matches!(instruction.flow_control(), FlowControl::Next | FlowControl::ConditionalBranch) => {
                None
            }
            _ => return None,
        };
        if let Some(slot) = number(target).and_then(|number| values.get_mut(number)) {
            *slot = result;
        }
    }
    None
}

/// The caller, if `code` is what has run of the prologue of `frame`.
pub(super) fn prologue(code: &[u8], frame: &GeneratedFrame) -> Option<Registers> {
    let (mut slot, mut has_pushed) = (frame.registers.stack_pointer(), false);
    for instruction in Decoder::new(64, code, DecoderOptions::NONE) {
        match (instruction.code(), instruction.op0_register()) {
            (Code::Push_r64, Register::RBP) => (slot, has_pushed) = (slot + 8, true),
            (Code::Sub_rm64_imm8 | Code::Sub_rm64_imm32, Register::RSP) => slot += instruction.immediate(1),
            _ => {}
        }
    }
    let frame_pointer =
        if has_pushed { frame.word((slot - 8).0).ok() } else { frame.registers.frame_pointer() };
    Some(caller(frame.word(slot.0).ok()?, (slot + 8).0, frame_pointer))
}

/// Whether `code` ends in one of the calls that HotSpot emits: by a distance, or through a register.
pub(super) fn ends_in_call(code: [u8; 5]) -> bool {
    matches!(code, [0xe8, ..] | [.., 0xff, 0xd0..=0xd7])
}
