//! The trampoline for AArch64. It changes no flag.

use crate::ptrace::restart::frame;

/// The `svc` that waits for a descriptor, and the one that makes what is left of a call.
pub const RESTART_WAIT: u64 = 0;
pub const RESTART_CALL: u64 = 56;
pub const BYTES: u64 = 136;

/// No jump leaves every register alone, so this goes back through `x17`, which a linker's veneer may overwrite too.
pub fn instructions() -> &'static [u8] {
    let start: *const u8;
    // SAFETY: the instructions go to read-only data and do not run here. The last `.org` gives their length.
    unsafe {
        std::arch::asm!(
            ".pushsection .rodata",
            ".balign 4",
            "8: svc 0",
            "tbnz x0, 63, 3f",
            "mov x1, x0",
            "ldr x0, [sp, 8 * {EXPIRY}]",
            "cbz x1, 3f",
            "mov x0, 0",
            "ldr w1, [sp, 8 * {POLL} + 4]",
            "ldr w2, [sp, 8 * {FAILURES}]",
            "and w1, w1, w2",
            "cbnz w1, 3f",
            "2: ldp x8, x0, [x9]",
            "ldp x1, x2, [x9, 16]",
            "ldp x3, x4, [x9, 32]",
            "ldr x5, [x9, 48]",
            ".org 8b + {RESTART_CALL}",
            "svc 0",
            "ldr x1, [x9, 56]",
            "eor x1, x1, x0",
            "cbnz x1, 3f",
            "ldr x1, [sp, 8 * {DONE}]",
            "add x1, x1, x0",
            "str x1, [sp, 8 * {DONE}]",
            "add x9, x9, 64",
            "b 2b",
            // An error is the result only if nothing was done before it.
            "3: ldr x1, [sp, 8 * {DONE}]",
            "cbz x1, 4f",
            "bic x0, x0, x0, asr 63",
            "4: add x0, x0, x1",
            "ldp x1, x2, [sp, 8 * ({SAVED} + 1)]",
            "ldp x3, x4, [sp, 8 * ({SAVED} + 3)]",
            "ldp x5, x9, [sp, 8 * ({SAVED} + 5)]",
            "ldr x8, [sp, 8 * {NUMBER}]",
            "ldr x17, [sp, 8 * ({SAVED} + 8)]",
            "add sp, sp, {DEPTH}",
            "ret x17",
            ".org 8b + {BYTES}",
            ".popsection",
            "adrp {start}, 8b",
            "add {start}, {start}, :lo12:8b",
            start = out(reg) start,
            DONE = const frame::DONE,
            EXPIRY = const frame::EXPIRY,
            POLL = const frame::POLL,
            FAILURES = const frame::FAILURES,
            SAVED = const frame::SAVED,
            NUMBER = const frame::NUMBER,
            DEPTH = const frame::DEPTH,
            RESTART_CALL = const RESTART_CALL,
            BYTES = const BYTES,
            options(pure, nomem, nostack, preserves_flags),
        );
        std::slice::from_raw_parts(start, BYTES as usize)
    }
}
