//! The routine by which a thread gets back to the program's own code by itself, once whycpu is dead.
//!
//! The service holds a robust futex, which the kernel marks however whycpu ends. A thread looks at that mark while
//! it waits in an exit, after each system call, and in each block of code that can change. It then works out its
//! native state from its exit reason and the two tables of detach records, and jumps there.

use crate::layout::{Gpr, RegisterSet, SharedRoutines};
use crate::x86::{Assembler, x86};

impl SharedRoutines {
    /// The thread comes from waiting in an exit, with its area in `rbx` and its registers saved.
    pub(super) fn emit_detach(&mut self, code: &mut Assembler) {
        self.detach.start = code.here();
        code.put(x86!("mov r11, rbx", "mov ecx, [r11 + {EXIT_CODE}]", "lea ecx, [rcx - {EXIT_LOG_FULL}]"));
        let (log_is_full, other) = (code.jump_if_rcx_is_zero(), code.jump_short());
        code.bind(log_is_full);
        discard_log(code);
        code.jump().towards(self.waiting.end);
        code.bind(other);
        find_native_state(code);
        go_native(code);
        self.detach.end = code.here();
    }
}

/// A log can fill up anywhere, and has no detach record. So the thread goes on with an empty one. It forgets its
/// open calls too, and so takes another exit as it returns from one.
fn discard_log(code: &mut Assembler) {
    code.put(x86!(
        "lea rax, [r11 + {LOG_START} - {ANCHOR} + {RECORD_BYTES}]",
        "mov [r11 + {LOG}], rax",
        "lea rax, [r11 + {ACCESS_LOG} - {ANCHOR}]",
        "mov [r11 + {ACCESS_CURSOR}], rax",
        "mov dword ptr [r11 + {PENDING_EXIT}], 0",
        "mov rax, [r11 + {CONTROL}]",
        "mov dword ptr [rax + {SPINS}], 1",
        "mov ecx, 0x10000 / 8 + 1",
        "2: mov qword ptr [r11 + 8 * rcx + {RETURNS} - 8], 0",
        "loop 2b",
    ));
}

/// Sets `rdx` to the address to go on at, `rbp` to the stack pointer, `r9` to the flags, and `r8b` to the
/// `RESTORE_` bits.
fn find_native_state(code: &mut Assembler) {
    // The 128 bytes below the stack pointer are the program's. `rsi` becomes the start of the cache.
    code.put(x86!("mov rbp, rsp", "lea rsp, [rsp - 128]", "pushfq", "pop r9", "lea rsi, [rip + 0x1000]"));
    code.towards(0).put(x86!(
        "mov eax, [r11 + {EXIT_CODE}]",
        "mov rdx, [r11 + {TARGET}]",
        "xor r8d, r8d",
        "cmp eax, {EXIT_AFTER_SIGNAL}",
        "je 9f",
        "cmp eax, {EXIT_UNEXPECTED_RETURN}",
        "je 3f",
        "cmp eax, {EXIT_STACK_SWITCH}",
        "je 3f",
        "cmp eax, {EXIT_LOOKUP_MISS}",
        "jne 4f",
        "mov r8d, {RESTORE_RAX} | {RESTORE_RCX}",
        "cmp dword ptr [r11 + {TAG}], {TAG_RETURN}",
        "ja 9f",
        "je 3f",
        // An indirect call.
        "mov rax, [r11 + {RETURN_ADDRESS}]",
        "mov [rbp], rax",
        "jmp 9f",
        // A return.
        "3: add rbp, 8",
        "jmp 9f",
        // `rdi` becomes the detach record of the exit, or of the site that found its tree full.
        "4: mov ecx, [r11 + {TAG}]",
        "not rcx",
        "lea rdi, [rsi + 8 * rcx + {CODE_BYTES}]",
        "cmp eax, {EXIT_TREE_FULL}",
        "jne 5f",
        // Four times `site_of_key`.
        "movzx ecx, word ptr [r11 + {SEARCH_KEY} + 2]",
        "imul ecx, ecx, 4 * {BUCKETS_OF_A_NODE}",
        "movzx edi, word ptr [r11 + {SEARCH_KEY}]",
        "add ecx, edi",
        "lea rdi, [rsi + 2 * rcx + {SITE_DETACH_TABLE}]",
        "5: mov r8, [rdi]",
        "mov rdx, r8",
        "sar rdx, 8",
        "cmp eax, {EXIT_AFTER_SYSCALL}",
        "jne 9f",
        // The record has the address of the `syscall`, which leaves that of the next instruction in `rcx`.
        "add rdx, 2",
        "mov [r11 + {SAVED_REGISTERS} + 8], rdx",
    ));
}

/// Takes on the state that [`find_native_state`] has found.
fn go_native(code: &mut Assembler) {
    code.put(x86!(
        "test r8b, {RESTORE_RETURN_ADDRESS}",
        "jz 2f",
        "mov rax, [r11 + {SAVED_REGISTERS}]",
        "mov [rbp], rax",
        "2: test r8b, {RESTORE_RAX}",
        "jz 3f",
        "mov rax, [r11 + {RAX}]",
        "mov [r11 + {SAVED_REGISTERS}], rax",
        "3: test r8b, {RESTORE_RCX}",
        "jz 4f",
        "mov rax, [r11 + {RCX}]",
        "mov [r11 + {SAVED_REGISTERS} + 8], rax",
        "4: lea rsp, [rbp - 128]",
        "push rdx",
        "push r9",
        "cmp qword ptr [r11 + {DEFERRED_SIGNALS}], 0",
        "je 9f",
        // rt_sigprocmask(SIG_UNBLOCK, DEFERRED_SIGNALS, NULL, 8)
        "mov eax, 14",
        "mov edi, 1",
        "lea rsi, [r11 + {DEFERRED_SIGNALS}]",
        "xor edx, edx",
        "mov r10d, 8",
        "syscall",
        "mov r11, rbx",
    ));
    for register in Gpr::all().filter(|&register| !RegisterSet::STOLEN.with(Gpr::RSP).contains(register)) {
        code.load(register, register.saved_field());
    }
    code.put(x86!("mov r10, [r11 + {R10}]", "mov r11, [r11 + {R11}]", "popfq", "ret 128"));
}
