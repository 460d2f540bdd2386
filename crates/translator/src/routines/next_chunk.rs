//! The routine by which a thread moves on to the next chunk of its log.

use crate::layout::SharedRoutines;
use crate::x86::{Assembler, x86};

impl SharedRoutines {
    /// If the next chunk is free, the thread only rings the doorbell. Otherwise it waits for the service to read.
    pub(super) fn emit_next_chunk(&mut self, code: &mut Assembler) {
        self.next_chunk = code.here();
        let full = code.put(x86!("mov [r11 + {RESUME}], rcx", "mov rcx, [rax]")).jump_if_rcx_is_zero();
        if self.instrumentation.simulates() {
            code.put(x86!("sfence"));
            code.put(x86!("mov rcx, [rax + 8]", "mov [r11 + {ACCESS_CURSOR}], rcx", "mov rcx, [rax]"));
        }
        code.put(x86!(
            "mov qword ptr [rax], 0",
            "mov [r11 + {LOG}], rcx",
            "mov dword ptr [r11 + {EXIT_CODE}], 0"
        ));
        code.jump().towards(self.exit);
        code.bind(full);
        code.put(x86!("mov dword ptr [r11 + {EXIT_CODE}], {EXIT_LOG_FULL}")).jump().towards(self.exit);
    }
}
