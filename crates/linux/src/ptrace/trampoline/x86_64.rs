//! The trampolines for x86-64. Each starts at a fixed offset, which `.org` checks.

use crate::ptrace::restart::frame;

/// The `syscall` that waits for a descriptor, and the one that makes what is left of a call.
pub const RESTART_WAIT: u64 = 0;
pub const RESTART_CALL: u64 = 72;
/// A `syscall`, after which the thread takes its signal mask and registers from its stack.
pub const INJECTED_CALL: u64 = 176;
/// A handler of `SIGTRAP` that ends single-stepping, and passes any other trap on to the handler at `TRAP_CHAIN`.
pub const TRAP_HANDLER: u64 = 224;
pub const TRAP_RESTORER: u64 = 256;
pub const TRAP_CHAIN: u64 = 272;
pub const BYTES: u64 = TRAP_CHAIN + 8;

/// All but the word at `TRAP_CHAIN`.
pub fn instructions() -> &'static [u8] {
    let start: *const u8;
    // SAFETY: the instructions go to read-only data and do not run here. The last `.org` gives their length.
    unsafe {
        std::arch::asm!(
            ".pushsection .rodata",
            "8: syscall",
            "test rax, rax",
            "js 3f",
            "mov rax, [rsp + 8 * {EXPIRY}]",
            "jz 3f",
            "xor eax, eax",
            "mov ecx, [rsp + 8 * {POLL} + 4]",
            "test ecx, [rsp + 8 * {FAILURES}]",
            "jnz 3f",
            "2: mov rax, [rbx]",
            "mov rdi, [rbx + 8]",
            "mov rsi, [rbx + 16]",
            "mov rdx, [rbx + 24]",
            "mov r10, [rbx + 32]",
            "mov r8, [rbx + 40]",
            "mov r9, [rbx + 48]",
            ".org 8b + {RESTART_CALL}, 0x90",
            "syscall",
            "cmp rax, [rbx + 56]",
            "jne 3f",
            "add [rsp + 8 * {DONE}], rax",
            "add rbx, 64",
            "jmp 2b",
            // An error is the result only if nothing was done before it.
            "3: mov rcx, [rsp + 8 * {DONE}]",
            "jrcxz 4f",
            "test rax, rax",
            "jns 4f",
            "xor eax, eax",
            "4: add rax, rcx",
            "lea rsp, [rsp + 8 * {SAVED}]",
            "pop rdi",
            "pop rsi",
            "pop rdx",
            "pop r10",
            "pop r8",
            "pop r9",
            "pop rbx",
            "mov r11, [rsp]",
            "popfq",
            "pop rcx",
            "pop rsp",
            "jmp rcx",

            ".org 8b + {INJECTED_CALL}, 0xcc",
            "syscall",
            // rt_sigprocmask(SIG_SETMASK, rsp, NULL, 8)
            "mov eax, 14",
            "mov edi, 2",
            "mov rsi, rsp",
            "xor edx, edx",
            "mov r10d, 8",
            "syscall",
            "pop rax",
            "pop rax",
            "pop rcx",
            "pop rdx",
            "pop rsi",
            "pop rdi",
            "pop r8",
            "pop r9",
            "pop r10",
            "pop r11",
            "popfq",
            "ret 128",

            ".org 8b + {TRAP_HANDLER}, 0xcc",
            "cmp dword ptr [rsi + 8], {TRAP_TRACE}",
            "jne 5f",
            // The trap flag in the `ucontext_t`.
            "and byte ptr [rdx + 177], 0xfe",
            "6: ret",
            "5: mov rax, [rip + 7f]",
            "cmp rax, {SIG_IGN}",
            "je 6b",
            "jb 9f",
            "jmp rax",
            // The signal is blocked here, so this brings its default action.
            "9: int3",
            ".org 8b + {TRAP_RESTORER}, 0xcc",
            "mov rax, 15",
            "syscall",
            ".org 8b + {TRAP_CHAIN}, 0xcc",
            "7:",
            ".popsection",
            "lea {start}, [rip + 8b]",
            start = out(reg) start,
            DONE = const frame::DONE,
            EXPIRY = const frame::EXPIRY,
            POLL = const frame::POLL,
            FAILURES = const frame::FAILURES,
            SAVED = const frame::SAVED,
            RESTART_CALL = const RESTART_CALL,
            INJECTED_CALL = const INJECTED_CALL,
            TRAP_HANDLER = const TRAP_HANDLER,
            TRAP_RESTORER = const TRAP_RESTORER,
            TRAP_CHAIN = const TRAP_CHAIN,
            TRAP_TRACE = const libc::TRAP_TRACE,
            SIG_IGN = const libc::SIG_IGN,
            options(pure, nomem, nostack, preserves_flags),
        );
        std::slice::from_raw_parts(start, TRAP_CHAIN as usize)
    }
}
