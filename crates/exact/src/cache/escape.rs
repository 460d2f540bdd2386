//! How a thread gets back to the program's own code by itself, once whycpu is dead.
//!
//! The service holds a robust futex, which the kernel marks however whycpu ends. A thread looks at that mark while
//! it waits for an answer, after each system call, and in each block of code that can change. It then works out its
//! native state from the request that it has made, with the help of two tables, and jumps there.

use super::assembler::{Assembler, Offset, x86};
use super::layout::{ASIDE, CODE_BYTES, OWNER, SITE_ESCAPES};
use super::runtime::Runtime;

/// Where a thread goes on natively, and what it has to restore for that.
#[derive(Clone, Copy)]
pub struct Escape {
    pub address: u64,
    /// Any of `SPILLED_RAX`, `SPILLED_RCX` and `MID_CALL`.
    pub repairs: u8,
}

impl Escape {
    /// That of a thread whose registers are all the program's.
    pub fn to(address: u64) -> Self {
        Self { address, repairs: 0 }
    }

    /// Its entry in a table.
    pub fn word(self) -> u64 {
        self.address << 8 | u64::from(self.repairs)
    }
}

/// The table for errands grows down from the end of the code.
pub fn of_errand(errand: u32) -> Offset {
    CODE_BYTES as Offset - 8 * (errand + 1)
}

/// That for sites serves a thread which is refused room for a call.
pub fn of_site(site: u32) -> Offset {
    SITE_ESCAPES + 8 * site
}

impl Assembler {
    /// Sets `ecx` to 0 while whycpu lives. The kernel's mark is in the highest byte of the futex.
    pub fn load_death_mark(&mut self) -> &mut Self {
        self.put(x86!("movzx ecx, byte ptr [rip + 0x1000]")).towards(OWNER + 3)
    }
}

impl Runtime {
    /// Leaves for good. The thread waits for an answer, with its slot in `rbx` and its registers in `ASIDE`.
    pub(super) fn escape(&self, code: &mut Assembler) {
        code.put(x86!("mov r11, rbx", "mov ecx, [r11 + {ASKED}]", "lea ecx, [rcx - {ASK_ROOM}]"));
        let log_is_full = code.jump_if_rcx_is_zero();
        let other = code.jump_near();
        code.bind(log_is_full);
        self.discard_log(code);
        code.bind(other);

        // `rdx` becomes the address to go on at, `r8b` the repairs, and `rbp` the stack pointer.
        code.put(x86!("mov rbp, rsp", "lea rsp, [rsp - 128]", "pushfq", "pop r9", "lea rsi, [rip + 0x1000]"))
            .towards(0);
        code.put(x86!(
            "mov eax, [r11 + {ASKED}]",
            "mov rdx, [r11 + {KEY}]",
            "xor r8d, r8d",
            "cmp eax, {ASK_AFTER_SIGNAL}",
            "je 9f",
            "cmp eax, {ASK_RETURN}",
            "je 3f",
            "cmp eax, {ASK_SWITCH}",
            "je 3f",
            "cmp eax, {ASK_GATE}",
            "jne 4f",
            "mov r8d, {SPILLED_RAX} | {SPILLED_RCX}",
            "cmp dword ptr [r11 + {TAG}], {TAG_RETURN}",
            "ja 9f",
            "je 3f",
            "mov rax, [r11 + {RETURN}]",
            "mov [rbp], rax",
            "jmp 9f",
            "3: add rbp, 8",
            "jmp 9f",
            "4: mov ecx, [r11 + {TAG}]",
            "not rcx",
            "lea rdi, [rsi + 8 * rcx + {CODE_BYTES}]",
            "cmp eax, {ASK_TREE_ROOM}",
            "jne 5f",
            // As `site_of`.
            "movzx ecx, word ptr [r11 + {WANTED} + 2]",
            "imul ecx, ecx, 4 * {BUCKETS_OF_A_NODE}",
            "movzx edi, word ptr [r11 + {WANTED}]",
            "add ecx, edi",
            "lea rdi, [rsi + 2 * rcx + {SITE_ESCAPES}]",
            "5: mov r8, [rdi]",
            "mov rdx, r8",
            "sar rdx, 8",
            "cmp eax, {ASK_AFTER_CALL}",
            "jne 9f",
            "add rdx, 2",
            "mov [r11 + {ASIDE} + 8], rdx",
        ));
        code.put(x86!(
            "test r8b, {MID_CALL}",
            "jz 2f",
            "mov rax, [r11 + {ASIDE}]",
            "mov [rbp], rax",
            "2: test r8b, {SPILLED_RAX}",
            "jz 3f",
            "mov rax, [r11 + {RAX}]",
            "mov [r11 + {ASIDE}], rax",
            "3: test r8b, {SPILLED_RCX}",
            "jz 4f",
            "mov rax, [r11 + {RCX}]",
            "mov [r11 + {ASIDE} + 8], rax",
            "4: lea rsp, [rbp - 128]",
            "push rdx",
            "push r9",
            "cmp qword ptr [r11 + {DEFERRED}], 0",
            "je 9f",
            // rt_sigprocmask(SIG_UNBLOCK, DEFERRED, NULL, 8)
            "mov eax, 14",
            "mov edi, 1",
            "lea rsi, [r11 + {DEFERRED}]",
            "xor edx, edx",
            "mov r10d, 8",
            "syscall",
            "mov r11, rbx",
        ));
        for register in (0..16).filter(|register| ![4, 10, 11].contains(register)) {
            code.load(register, ASIDE + 8 * i32::from(register));
        }
        code.put(x86!("mov r10, [r11 + {R10}]", "mov r11, [r11 + {R11}]", "popfq", "ret 128"));
    }

    /// A record may come anywhere, so the thread goes on with an empty log. It forgets its open calls too, and so
    /// makes another request as it returns from one.
    fn discard_log(&self, code: &mut Assembler) {
        code.put(x86!(
            "lea rax, [r11 + {LOG_START} - {ANCHOR} + {RECORD_BYTES}]",
            "mov [r11 + {LOG}], rax",
            "mov dword ptr [r11 + {HOLD}], 0",
            "mov rax, [r11 + {CONTROL}]",
            "mov dword ptr [rax + {SPINS}], 1",
            "mov ecx, 0x10000 / 8 + 1",
            "2: mov qword ptr [r11 + 8 * rcx + {RETURNS} - 8], 0",
            "loop 2b",
        ));
        code.jump().towards(self.waiting.end);
    }
}
