//! Finds the frame pointer of a blocked thread, which /proc does not show, from the code that set it.

use super::registers::{ABI, IS_AARCH64};
use super::{Code, Registers, UnwoundFrame};
use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic, OpKind, Register};

const LONGEST_PROLOGUE: usize = 40;
/// What a function may have pushed after its prologue, as the arguments of a call. That keeps the stack aligned.
const ARGUMENT_BYTES: [u64; 3] = [0, 16, 32];

impl Registers {
    /// These registers with each frame pointer that `frame` may have, if its function keeps one and has a frame of a
    /// fixed size. That is the thread's own as long as no inner frame has saved it.
    pub fn with_frame_pointers_of(
        self,
        frame: &UnwoundFrame,
        code: Code,
    ) -> impl Iterator<Item = Self> + use<> {
        let lowest = self.frame_pointer_of(frame, code);
        ARGUMENT_BYTES
            .into_iter()
            .filter_map(move |pushed| Some(self.with(ABI.frame_pointer, lowest?.checked_add(pushed)?)))
    }

    fn frame_pointer_of(&self, frame: &UnwoundFrame, code: Code) -> Option<u64> {
        let (Code::Image(image, linked), None, false) = (code, self.get(ABI.frame_pointer), IS_AARCH64)
        else {
            return None;
        };
        let start = image.function_at(linked)?.start;
        let mut below_frame_pointer = None;
        let decoder = Decoder::with_ip(64, image.bytes_at(start)?, start.0, DecoderOptions::NONE);
        for instruction in decoder.into_iter().take(LONGEST_PROLOGUE) {
            let (target, source) = (instruction.op0_register(), instruction.op1_register());
            let is_constant =
                matches!(instruction.op1_kind(), OpKind::Immediate8to64 | OpKind::Immediate32to64);
            match (instruction.mnemonic(), &mut below_frame_pointer) {
                (Mnemonic::Mov, None) if (target, source) == (Register::RBP, Register::RSP) => {
                    below_frame_pointer = Some(0u64)
                }
                (Mnemonic::Push, Some(size)) => *size = size.wrapping_add(8),
                (Mnemonic::Sub, Some(size)) if target == Register::RSP && is_constant => {
                    *size = size.wrapping_add(instruction.immediate(1))
                }
                (Mnemonic::Add, Some(size)) if target == Register::RSP && is_constant => {
                    *size = size.wrapping_sub(instruction.immediate(1))
                }
                (_, Some(_)) if instruction.flow_control() != FlowControl::Next => break,
                _ => {}
            }
        }
        frame.stack_pointer.0.checked_add(below_frame_pointer?)
    }
}
