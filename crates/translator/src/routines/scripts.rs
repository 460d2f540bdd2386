//! The routines by which a thread follows an interpreter's frames. They are emitted only for a target that has one.
//!
//! Where the thread keeps its contexts, each such frame gets a shadow frame above the evaluator's own, with the same
//! slot and no return address. Where calls are logged, a change of frame is, and the log's reader tells what it means.

use crate::layout::{
    CacheOffset, InterpreterLayout, SCRIPT_ENTRY_BYTES, SCRIPT_WAYS, ScriptRoutines, SharedRoutines,
};
use crate::sequences::RecordContents;
use crate::tables::{CodeTables, SiteEvent};
use crate::x86::{Assembler, x86};

/// Emits them. All but `ret` come with `rax` and `rcx` spilled, and go on at the address in `rax`.
struct ScriptEmitter<'a> {
    code: &'a mut Assembler,
    routines: &'a SharedRoutines,
    layout: InterpreterLayout,
}

impl ScriptRoutines {
    pub(crate) fn emit<A: Copy>(
        code: &mut Assembler,
        routines: &SharedRoutines,
        tables: &mut CodeTables<A>,
        layout: InterpreterLayout,
    ) -> Self {
        let mut emitter = ScriptEmitter { code, routines, layout };
        let [on_entry, on_switch] = match routines.instrumentation.logs_calls() {
            true => [true, false].map(|is_entry| emitter.log_frame(tables, is_entry)),
            false => [emitter.push_frame(); 2],
        };
        let (enter, switch, ret) =
            (emitter.enter(tables, on_entry), emitter.switch(on_switch), emitter.ret());
        Self { layout, enter, switch, ret }
    }
}

impl ScriptEmitter<'_> {
    /// As the evaluator is entered. Like an allocator's probe, it changes the flags.
    fn enter<A: Copy>(&mut self, tables: &mut CodeTables<A>, on_entry: CacheOffset) -> CacheOffset {
        let start = self.code.here();
        self.code.put(x86!(
            "mov [r11 + {AFTER_SCRIPT}], rax",
            "mov [r11 + {SCRIPT_FRAME}], rsi",
            "mov dword ptr [r10 + {FRAME_SCRIPT}], 0",
            "cmp rdi, [r11 + {SCRIPT_STATE}]",
            "je 9f",
            "mov [r11 + {SCRIPT_STATE}], rdi",
            "mov [r11 + {SCRIPT_STATE_SLOT}], esp",
        ));
        if self.routines.instrumentation.streams_accesses() {
            let site = tables.add_site(SiteEvent::EmptyFrame, 0);
            self.code.log(self.routines, None, Some(site), RecordContents::Frame);
        }
        self.code.jump().towards(on_entry);
        start
    }

    /// At an indirect jump of the evaluator, if its frame has changed or is unknown.
    fn switch(&mut self, on_switch: CacheOffset) -> CacheOffset {
        let (code, layout) = (&mut *self.code, self.layout);
        let is_unknown = code.here();
        code.put(x86!(
            "mov ecx, [r11 + {SCRIPT_STATE_IS_LOST}]",
            "jrcxz 9f",
            "jmp qword ptr [r11 + {AFTER_SCRIPT}]"
        ));
        let must_be_read = code.here();
        code.put(x86!("mov qword ptr [r11 + {SCRIPT_KEY}], 0"));
        code.jump().towards(self.routines.numbered_exit_after_spill);
        let done = code.here();
        code.put(x86!("jmp qword ptr [r11 + {AFTER_SCRIPT}]"));

        let start = code.here();
        code.put(x86!("mov [r11 + {AFTER_SCRIPT}], rax", "mov rcx, [r11 + {SCRIPT_STATE}]"));
        jump_if_zero(code, is_unknown);
        jump_if_zero(code.load_current_frame(&layout), done);
        code.put(x86!("mov [r11 + {SCRIPT_FRAME}], rcx", "mov rax, rcx"));
        if let Some((field, marks_entry)) = layout.owner {
            code.put(x86!("movzx ecx, byte ptr [rax + 0x1000]")).with(field);
            code.put(x86!("lea ecx, [rcx + 0x1000]")).with(u32::from(marks_entry).wrapping_neg());
            jump_if_zero(code, done);
        }
        if self.routines.instrumentation.logs_calls() {
            code.jump().towards(on_switch);
            return start;
        }
        jump_if_zero(code.put(x86!("mov ecx, [r10 + {FRAME_SCRIPT}]")), must_be_read);
        // It is a call if the last frame is its caller, or that of a frame between them that is no function's.
        let again = code.here();
        code.put(x86!("mov rax, [r11 + {SCRIPT_FRAME}]"));
        let is_outermost = [(); 2].map(|()| {
            code.put(x86!("mov rax, [rax + 0x1000]")).with(layout.previous);
            jump_if_zero(
                code.put(x86!("mov ecx, [r10 + {FRAME_SCRIPT}]", "lea ecx, [rcx + rax]")),
                on_switch,
            );
            code.put(x86!("mov rcx, rax")).jump_if_rcx_is_zero()
        });
        is_outermost.into_iter().for_each(|jump| code.bind(jump));
        jump_if_zero(code.put(x86!("mov ecx, [r10 - {FRAME_BYTES} + {FRAME_SCRIPT}]")), must_be_read);
        code.charge_frame().put(x86!(
            "lea r10, [r10 - {FRAME_BYTES}]",
            "mov eax, [r11 + {SCRIPT_FRAME}]",
            "mov ecx, [r10 + {FRAME_SCRIPT}]",
            "lea ecx, [rcx + rax]",
        ));
        let has_returned = code.jump_if_rcx_is_zero();
        code.jump().towards(again);
        code.bind(has_returned);
        code.put(x86!("jmp qword ptr [r11 + {AFTER_SCRIPT}]"));
        start
    }

    /// Stands in for the evaluator's `ret`, and goes on into the routine for all others.
    fn ret(&mut self) -> CacheOffset {
        let (start, code) = (self.code.here(), &mut *self.code);
        code.spill_rcx().put(x86!(
            "mov ecx, [r11 + {SCRIPT_STATE_SLOT}]",
            "not ecx",
            "lea ecx, [rsp + rcx + 1]",
            "jrcxz 2f",
            "jmp 9f",
            "2: mov qword ptr [r11 + {SCRIPT_STATE}], 0",
        ));
        if self.routines.instrumentation.logs_calls() {
            code.put(x86!("mov dword ptr [r10 + {FRAME_SCRIPT}], {NO_SCRIPT_FRAME}"));
        } else {
            let again = code.here();
            let is_native = code.put(x86!("mov ecx, [r10 + {FRAME_SCRIPT}]")).jump_if_rcx_is_zero();
            // The first frame is never popped. Its return is unexpected, and so left to the service.
            let is_first =
                code.put(x86!("lea ecx, [r10 - {FRAME_BYTES}]", "movzx ecx, cx")).jump_if_rcx_is_zero();
            code.charge_frame().put(x86!("lea r10, [r10 - {FRAME_BYTES}]", "mov rax, [rsp]"));
            code.jump().towards(again);
            [is_native, is_first].into_iter().for_each(|jump| code.bind(jump));
        }
        code.restore_rcx().jump().towards(self.routines.ret_after_switch);
        start
    }

    /// Counts a call of the function in `SCRIPT_FRAME`, and pushes a shadow frame for it.
    fn push_frame(&mut self) -> CacheOffset {
        let start = self.find_function();
        let code = &mut *self.code;
        let is_no_function = code.jump_if_rcx_is_zero();
        let has_function = code.put(x86!("lea ecx, [4 * rcx]", "mov [r11 + {BRANCH}], rcx")).jump_short();
        code.bind(is_no_function);
        code.put(x86!("jmp qword ptr [r11 + {AFTER_SCRIPT}]"));
        let miss = code.here();
        let retry = code.put(x86!("lea rax, [rip + 0x1000]")).rel32();
        code.jump().towards(self.routines.find_callee);
        code.bind(has_function);
        code.aim(retry, code.here());
        // As an entry stub looks for its node, but for a site that is not known until now.
        jump_if_zero(code.put(x86!("movzx ecx, r10w")), miss);
        code.put(x86!("mov eax, [r10 + {FRAME_NODE}]")).follow_redirection().put(x86!(
            "mov ecx, [r11 + {BRANCH}]",
            "lea ecx, [rax + rcx]",
            "mov al, cl",
            "movzx ecx, word ptr [r11 + {SEARCH_KEY}]",
            "lea eax, [rax + rcx]",
            "mov eax, [r11 + rax + {BUCKETS}]",
            "mov [r11 + {RDX}], rdx",
            "mov edx, [r11 + {SEARCH_KEY}]",
            "bswap edx",
            "bswap rdx",
            "mov ecx, [r11 + {BRANCH}]",
            "lea rdx, [rdx + rcx + 1]",
            "mov rcx, [r11 + rax + {NODE_KEY}]",
            "not rcx",
            "lea rcx, [rcx + rdx]",
            "mov rdx, [r11 + {RDX}]",
        ));
        let is_found = code.jump_if_rcx_is_zero();
        code.jump().towards(miss);
        code.bind(is_found);
        code.put(x86!(
            "mov rcx, [r11 + rax + {NODE_CALLS}]",
            "lea rcx, [rcx + 1]",
            "mov [r11 + rax + {NODE_CALLS}], rcx",
            "mov ecx, [r10 + {FRAME_SP}]",
        ));
        code.push_frame().put(x86!(
            "mov [r10 + {FRAME_SP}], rcx",
            "mov qword ptr [r10 + {FRAME_RETURN}], 0",
            "mov qword ptr [r10 + {FRAME_CONTINUATION}], 0",
        ));
        code.set_total(0);
        self.note_frame_and_go_on();
        start
    }

    /// Logs `SCRIPT_FRAME` with its caller and its function, and then the time and the running total.
    fn log_frame<A: Copy>(&mut self, tables: &mut CodeTables<A>, is_entry: bool) -> CacheOffset {
        let start = self.find_function();
        let (code, previous) = (&mut *self.code, self.layout.previous);
        code.put(x86!("mov [r11 + {SCRIPT_FUNCTION}], ecx"));
        code.log_filled(self.routines, tables.add_site(SiteEvent::ScriptFrame, 0), |code| {
            code.put(x86!("mov rcx, [r11 + {SCRIPT_FRAME}]", "mov [rax], ecx", "mov ecx, [rcx + 0x1000]"));
            code.with(previous);
            code.put(x86!("mov [rax + 4], ecx", "mov ecx, [r11 + {SCRIPT_FUNCTION}]", "mov [rax + 12], ecx"));
        });
        code.note_branch_offset(None);
        let site = tables.add_site(SiteEvent::ScriptSwitch { is_entry }, 0);
        code.log(self.routines, None, Some(site), RecordContents::StackPointer);
        self.note_frame_and_go_on();
        start
    }

    fn note_frame_and_go_on(&mut self) {
        self.code.put(x86!(
            "mov ecx, [r11 + {SCRIPT_FRAME}]",
            "not ecx",
            "lea ecx, [rcx + 1]",
            "mov [r10 + {FRAME_SCRIPT}], ecx",
            "jmp qword ptr [r11 + {AFTER_SCRIPT}]",
        ));
    }

    /// Sets `ecx` to the site of the function that `SCRIPT_FRAME` runs, which the service is asked for if need be. Gives
    /// its start.
    ///
    /// The key is the code object's address, with a sum of its identity in the high half. The frame's owner is part of
    /// that sum, since it tells the making of a generator from its running.
    fn find_function(&mut self) -> CacheOffset {
        let (start, code, layout) = (self.code.here(), &mut *self.code, self.layout);
        code.put(x86!("mov [r11 + {RDX}], rdx", "mov rax, [r11 + {SCRIPT_FRAME}]", "mov edx, 0"));
        if let Some((field, _)) = layout.owner {
            code.put(x86!("movzx edx, byte ptr [rax + 0x1000]")).with(field);
        }
        code.put(x86!("mov rcx, [rax + 0x1000]")).with(layout.code);
        for field in layout.identity {
            code.put(x86!("mov eax, [rcx + 0x1000]")).with(field).put(x86!("lea edx, [rax + 2 * rdx]"));
        }
        code.put(x86!("bswap rdx", "lea rdx, [rdx + rcx]")).find_script_set();
        let hits = [(); SCRIPT_WAYS].map(|()| {
            let hit = code.put(x86!("mov rcx, [rax]", "lea rcx, [rcx + rdx]")).jump_if_rcx_is_zero();
            code.put(x86!("lea rax, [rax + 1]")).ending_in([SCRIPT_ENTRY_BYTES as u8]);
            hit
        });
        code.put(x86!("mov [r11 + {SCRIPT_KEY}], rdx", "mov rdx, [r11 + {RDX}]", "lea rax, [rip + 0x1000]"));
        code.towards(start).put(x86!("mov [r11 + {RESUME}], rax"));
        code.jump().towards(self.routines.numbered_exit_after_spill);
        hits.into_iter().for_each(|hit| code.bind(hit));
        code.put(x86!("mov ecx, [rax + 8]", "mov rdx, [r11 + {RDX}]"));
        start
    }
}

/// Jumps to `target` if `rcx` is 0, however far back that lies.
fn jump_if_zero(code: &mut Assembler, target: CacheOffset) {
    let is_zero = code.jump_if_rcx_is_zero();
    if code.here() - target <= 128 {
        return code.aim_short(is_zero, target);
    }
    let is_not = code.jump_short();
    code.bind(is_zero);
    code.jump().towards(target);
    code.bind(is_not);
}
