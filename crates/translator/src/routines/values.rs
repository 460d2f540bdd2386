//! The routines that log strings and results.

use crate::layout::{CacheOffset, Gpr, LOGGED_TEXT_BYTES, SharedRoutines, TEXT_RECORD_BYTES};
use crate::tables::{SITE_RESULT, SITE_TEXT, WordSource};
use crate::x86::{Assembler, x86};

impl SharedRoutines {
    /// Logs nothing for a null pointer, and leaves a string that may not be readable to the service.
    pub(super) fn emit_log_text(&mut self, code: &mut Assembler) {
        let ask = code.here();
        code.put(x86!(
            "mov rax, [r11 + {AFTER_TEXT}]",
            "mov [r11 + {RESUME}], rax",
            "mov dword ptr [r11 + {TEXT_IS_WANTED}], 1",
            "mov dword ptr [r11 + {EXIT_CODE}], {EXIT_LOG_FULL}",
        ));
        code.jump().towards(self.exit);
        let is_null = code.here();
        code.put(x86!("jmp rax"));

        self.log_text = code.here();
        let skip = code.jump_if_rcx_is_zero();
        code.aim_short(skip, is_null);
        code.put(x86!("mov [r11 + {TEXT}], rcx", "mov [r11 + {AFTER_TEXT}], rax"));
        for offset in [0, LOGGED_TEXT_BYTES as u32 - 1] {
            code.put(x86!("mov rcx, [r11 + {TEXT}]", "lea rcx, [rcx + 0x1000]")).with(offset).put(x86!(
                // A shift would change the flags, so this goes left by 4 bits and then right by 2 bytes.
                "lea rax, [8 * rcx]",
                "lea rax, [2 * rax]",
                "mov [r11 + {SCRATCH}], rax",
                "movzx eax, word ptr [r11 + {SCRATCH} + 2]",
                "mov rax, [r11 + 8 * rax + {READABLE_PAGES}]",
                "mov cx, 1",
                "lea rcx, [rcx + rax]",
            ));
            let is_readable = code.jump_if_rcx_is_zero();
            code.jump().towards(ask);
            code.bind(is_readable);
        }
        self.text_copy.start = code.here();
        for offset in (0..LOGGED_TEXT_BYTES as u32).step_by(TEXT_RECORD_BYTES) {
            code.log_filled(self, SITE_TEXT, |code| {
                code.put(x86!("mov rcx, [r11 + {TEXT}]", "mov rcx, [rcx + 0x1000]")).with(offset);
                code.put(x86!("mov [rax], rcx", "mov rcx, [r11 + {TEXT}]", "mov ecx, [rcx + 0x1000]"))
                    .with(offset + 8);
                code.put(x86!("mov [rax + 12], ecx"));
            });
        }
        self.text_copy.end = code.here();
        code.put(x86!("jmp qword ptr [r11 + {AFTER_TEXT}]"));
    }

    /// For a return that `RETURNS` does not expect. Logs its result, and goes to `expected` if the entry was only marked
    /// with a [`ResultKind`](crate::ResultKind). Otherwise falls through, with the return address in `rax`.
    pub(super) fn emit_log_result(&self, code: &mut Assembler, expected: CacheOffset) {
        let result = WordSource::Register(Gpr::RAX);
        code.log_filled(self, SITE_RESULT, |code| {
            code.put(x86!("mov rcx, [r11 + {RAX}]", "mov [rax], rcx", "mov [rax + 12], esp"));
        });
        let is_integer = load_mismatch(code).put(x86!("lea rcx, [rcx + rcx]")).jump_if_rcx_is_zero();
        let is_text = code.put(x86!("lea rcx, [rcx + rcx]")).jump_if_rcx_is_zero();
        let other = code.jump_short();
        code.bind(is_text);
        code.log_text(self, result);
        code.bind(is_integer);
        let to_expected = code.here();
        code.jump().towards(expected);
        code.bind(other);
        code.log_word(self, WordSource::Vector(0), 1);
        let is_float = load_mismatch(code).put(x86!("lea rcx, [8 * rcx]")).jump_if_rcx_is_zero();
        code.aim_short(is_float, to_expected);
    }
}

/// Sets `rax` to the return address, and `rcx` to how far the entry in `RETURNS` is from it.
fn load_mismatch(code: &mut Assembler) -> &mut Assembler {
    code.put(x86!(
        "mov rax, [r11 + {TARGET}]",
        "movzx ecx, sp",
        "mov rcx, [r11 + rcx + {RETURNS}]",
        "lea rcx, [rcx + rax + 1]",
    ))
}
