//! The routines that stand in for `ret`.
//!
//! Each gets the program's return address in `rax`. If that is the expected one, it puts the continuation on the
//! stack for the length of one real `ret`, which the processor predicts, since a real `call` went before.

use crate::layout::{CacheOffset, SharedRoutines, TAG_RETURN};
use crate::sequences::RecordContents;
use crate::x86::{Assembler, x86};

impl SharedRoutines {
    /// Charges the running total to the innermost frame's node and to the caller's frame, and pops the frame. `rax` is
    /// the same afterwards.
    pub(super) fn emit_return(&mut self, code: &mut Assembler) {
        // After a switch of stacks, the same return address may be another fiber's.
        self.ret_after_switch = code.here();
        let same_stack = code.spill_rcx().jump_if_at_return_address();
        let other_stack =
            code.put(x86!("mov dword ptr [r11 + {EXIT_CODE}], {EXIT_STACK_SWITCH}")).jump_short();

        let unexpected = code.here();
        code.put(x86!("mov dword ptr [r11 + {EXIT_CODE}], {EXIT_UNEXPECTED_RETURN}"));
        code.bind(other_stack);
        code.put(x86!("mov [r11 + {TARGET}], rax")).restore_rax_rcx().jump().towards(self.exit);

        code.align(64);
        self.ret = code.here();
        code.spill_rcx();
        code.bind(same_stack);
        code.put(x86!("mov rcx, [r10 + {FRAME_RETURN}]", "lea rcx, [rcx + rax + 1]"));
        let (expected, other) = (code.jump_if_rcx_is_zero(), code.jump_short());
        code.aim_short(other, unexpected);
        code.bind(expected);
        code.charge_frame().put(x86!(
            "mov rax, [rsp]",
            "mov rcx, [r10 + {FRAME_CONTINUATION}]",
            "mov [rsp], rcx",
            "lea r10, [r10 - {FRAME_BYTES}]",
            "mov rcx, [r11 + {RCX}]",
            "ret"
        ));
        self.emit_return_from_leaf(code, unexpected);
    }

    /// The frame of a leaf fragment was never pushed, so there is nothing to pop or to charge. An `unexpected`
    /// return pushes it first.
    fn emit_return_from_leaf(&mut self, code: &mut Assembler, unexpected: CacheOffset) {
        code.align(32);
        self.ret_from_leaf = code.here();
        code.spill_rcx()
            .put(x86!("mov rcx, [r10 + {FRAME_BYTES} + {FRAME_RETURN}]", "lea rcx, [rcx + rax + 1]"));
        let expected = code.jump_if_rcx_is_zero();
        code.put(x86!("lea r10, [r10 + {FRAME_BYTES}]")).set_total(0).jump().towards(unexpected);
        code.bind(expected);
        code.put(x86!("mov rcx, [r10 + {FRAME_BYTES} + {FRAME_CONTINUATION}]", "mov [rsp], rcx"));
        code.restore_rcx().put(x86!("ret"));
    }

    /// Where calls are logged, the continuation is found by the stack pointer, or else by indirect-branch lookup.
    /// It gets the log record in `rax`, to fill in its site, and the program's return address in `rcx`.
    pub(super) fn emit_logged_return(&mut self, code: &mut Assembler) {
        code.align(32);
        (self.ret, self.ret_after_switch) = (code.here(), code.here());
        code.put(x86!(
            "mov [r11 + {RCX}], rcx",
            "mov [r11 + {TARGET}], rax",
            "movzx ecx, sp",
            "mov rcx, [r11 + rcx + {RETURNS}]",
            "lea rcx, [rcx + rax + 1]",
        ));
        let expected = code.jump_if_rcx_is_zero();
        let unexpected = code.jump().rel32();
        let stub = code.chunk_full_stub(self);
        code.bind(expected);
        let expected = code.here();
        code.put(x86!("movzx ecx, sp", "mov rcx, [r11 + rcx + {CONTINUATIONS}]", "mov [rsp], rcx"));
        code.log(self, Some(stub), None, RecordContents::StackPointer);
        code.put(x86!("mov rcx, [r11 + {TARGET}]", "ret"));

        code.aim(unexpected, code.here());
        if self.instrumentation.logs_values {
            self.emit_log_result(code, expected);
        }
        code.look_up(TAG_RETURN).put(x86!("jmp rax"));
    }
}
