//! Logs the arguments of a call, and arranges for its result to be logged. Each sequence overwrites `rax` and `rcx`.

use crate::layout::SharedRoutines;
use crate::tables::{CallValues, SITE_WORD, WordSource};
use crate::x86::{Assembler, x86};

impl Assembler {
    /// For a call whose return address is on the stack, and that has yet to be logged itself.
    pub fn log_arguments(&mut self, routines: &SharedRoutines, values: &CallValues) {
        for (&(source, is_text), index) in values.arguments.iter().zip(0..) {
            self.log_word(routines, source, index);
            if is_text {
                self.log_text(routines, source);
            }
        }
        if let Some(kind) = values.result {
            self.put(x86!("movzx ecx, sp", "mov byte ptr [r11 + rcx + {RETURNS} + 7], 1"))
                .ending_in([kind as u8]);
        }
    }

    /// Logs the word in `source` as the one with this `index`.
    pub(crate) fn log_word(&mut self, routines: &SharedRoutines, source: WordSource, index: u32) {
        self.log_filled(routines, SITE_WORD, |code| {
            code.load_word(source)
                .put(x86!("mov [rax], rcx", "mov dword ptr [rax + 12], 0x1000"))
                .with(index);
        });
    }

    /// Logs the string that the word in `source` points to.
    pub(crate) fn log_text(&mut self, routines: &SharedRoutines, source: WordSource) {
        let back = self.load_word(source).put(x86!("lea rax, [rip + 0x1000]")).rel32();
        self.jump().towards(routines.log_text);
        self.aim(back, self.here());
    }

    /// Sets `rcx` to the word in `source`, and keeps `rax`.
    fn load_word(&mut self, source: WordSource) -> &mut Self {
        match source {
            WordSource::Register(register) => self.load_argument(register),
            // `movq rcx, xmmN`
            WordSource::Vector(number) => {
                self.put(&[0x66, 0x48 | number >> 3 << 2, 0x0f, 0x7e, 0xc1 | (number & 7) << 3])
            }
            WordSource::Stack(offset) => self.put(x86!("mov rcx, [rsp + 0x1000]")).with(offset.into()),
        }
    }
}
