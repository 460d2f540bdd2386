//! The native frame of the evaluator on x86-64, as its first instructions lay it out.
//!
//! The evaluator saves the two fixed registers of its caller by hand, so its unwind table does not tell where. And the
//! code that PHP's JIT generates has no table at all, but runs in this frame.

use crate::pushes::native_caller;
use crate::registers::DWARF_NUMBERS;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic, OpKind, Register};
use whycpu_symbols::{GeneratedFrame, Registers};

const MAX_INSTRUCTIONS: usize = 32;

#[derive(Default)]
pub(super) struct Prologue {
    /// The DWARF numbers of the registers that it pushes.
    pushed: Vec<u8>,
    /// The size of the frame, without its return address.
    bytes: u64,
    /// Where it saves the caller's frame and opline, as offsets from the stack pointer.
    slots: [Option<u64>; 2],
}

impl Prologue {
    pub fn decode(code: &[u8]) -> Option<Self> {
        let mut prologue = Self::default();
        let instructions = Decoder::new(64, code, DecoderOptions::NONE).into_iter().take(MAX_INSTRUCTIONS);
        for next in instructions.take_while(|it| it.flow_control() == FlowControl::Next) {
            let fixed = [Register::R14, Register::R15].iter().position(|&it| it == next.op1_register());
            match (next.mnemonic(), next.op0_register(), fixed) {
                (Mnemonic::Push, register, _) if register.is_gpr64() => {
                    prologue.pushed.push(DWARF_NUMBERS[register.number()]);
                    prologue.bytes += 8;
                }
                (Mnemonic::Sub, Register::RSP, _) => {
                    prologue.bytes += u64::from(u16::try_from(next.try_immediate(1).ok()?).ok()?);
                }
                (Mnemonic::Mov, _, Some(index)) if next.op0_kind() == OpKind::Memory => {
                    let base = match next.memory_base() {
                        Register::RSP => 0,
                        Register::RBP => prologue.bytes.checked_sub(8)?,
                        _ => continue,
                    };
                    prologue.slots[index].get_or_insert(base.wrapping_add(next.memory_displacement64()));
                }
                _ => {}
            }
        }
        Some(prologue).filter(|it| cfg!(target_arch = "x86_64") && it.bytes > 0)
    }

    /// The frame and the opline that an evaluator has saved in the `bytes` of its native frame. 0 stands for none.
    pub fn saved(&self, bytes: &[u8]) -> [u64; 2] {
        let word = |slot: Option<u64>| bytes.get(slot? as usize..)?.first_chunk().copied();
        self.slots.map(|slot| word(slot).map_or(0, u64::from_ne_bytes))
    }

    /// The registers of the evaluator's caller, for a `frame` of the JIT's code.
    pub fn caller(&self, frame: &GeneratedFrame) -> Option<Registers> {
        native_caller(frame, self.bytes / 8, &self.pushed)
    }
}
