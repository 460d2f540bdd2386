//! The routine that tells the log's reader which calls are open, before the record of a system call or a `rep`.
//!
//! Such events are rare beside calls, so they have no running total of their own. Each frame is logged once at most, so
//! an event costs little however deep the stack is.

use crate::layout::SharedRoutines;
use crate::x86::{Assembler, x86};

impl SharedRoutines {
    /// Logs frames from the innermost outwards, up to one that has been logged. The frame below the first always has.
    pub(super) fn emit_log_frames(&mut self, code: &mut Assembler) {
        self.log_frames = code.here();
        code.put(x86!("mov [r11 + {SCRATCH}], rcx", "mov rax, r10"));
        let next = code.here();
        let is_new = code.put(x86!("movzx ecx, byte ptr [rax + {FRAME_LOGGED}]")).jump_if_rcx_is_zero();
        code.put(x86!("jmp qword ptr [r11 + {SCRATCH}]"));
        let stub = code.chunk_full_stub(self);
        code.bind(is_new);
        code.put(x86!("mov byte ptr [rax + {FRAME_LOGGED}], 1", "mov [r11 + {SCRATCH} + 8], rax"));
        code.log_frame(self, stub);
        code.put(x86!("mov rax, [r11 + {SCRATCH} + 8]", "lea rax, [rax - {FRAME_BYTES}]"))
            .jump()
            .towards(next);
    }
}
