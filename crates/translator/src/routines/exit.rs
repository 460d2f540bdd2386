//! The routine by which a thread leaves the cache: it saves its registers, rings the doorbell of the service
//! thread in whycpu, and waits for that to deal with the exit reason.

use crate::layout::{Gpr, SharedRoutines};
use crate::x86::{Assembler, Rel32, x86};

/// How long a waiting thread sleeps before it looks whether whycpu still lives.
const SLEEP_NS: u64 = 20_000_000;

/// What the wait for an answer refers to, beyond the end of the routine.
struct WaitReferences {
    timeout: Rel32,
    if_dead: Rel32,
}

impl SharedRoutines {
    /// Keeps every register, unless the service changes the saved ones.
    pub(super) fn emit_exit(&mut self, code: &mut Assembler, has_rdtscp: bool) {
        self.exit = code.here();
        let saved = || Gpr::all().filter(|&register| register != Gpr::R11);
        for register in saved() {
            code.store(register.saved_field(), register);
        }
        if self.instrumentation.streams_accesses() {
            code.put(x86!("sfence"));
        }
        if self.instrumentation.timestamps {
            code.put(x86!("rdtsc", "mov [r11 + {EXIT_TIME}], eax", "mov [r11 + {EXIT_TIME} + 4], edx"));
        }
        code.put(x86!("mov ecx, [r11 + {EXIT_CODE}]", "mov [r11 + {PENDING_EXIT}], ecx"));
        self.waiting.start = code.here();
        // `syscall` overwrites `r11`.
        code.put(x86!("mov rbx, r11", "mov rbp, [rbx + {CONTROL}]"));
        ring_doorbell(code, has_rdtscp);
        let WaitReferences { timeout, if_dead } = wait_for_answer(code);
        code.put(x86!("mov r11, rbx"));
        self.waiting.end = code.here();
        if self.instrumentation.timestamps {
            code.put(x86!(
                "mov ecx, [r11 + {EXIT_CODE}]",
                "jrcxz 9f",
                "rdtsc",
                "mov [r11 + {RESUME_TIME}], eax",
                "mov [r11 + {RESUME_TIME} + 4], edx"
            ));
        }
        for register in saved() {
            code.load(register, register.saved_field());
        }
        code.put(x86!("jmp qword ptr [r11 + {RESUME}]"));
        code.aim(timeout, code.here());
        code.put([0, SLEEP_NS].map(u64::to_le_bytes).as_flattened());
        code.aim(if_dead, code.here());
        self.emit_detach(code);
    }

    pub(super) fn emit_numbered_exit(&mut self, code: &mut Assembler) {
        self.numbered_exit_after_spill = code.here();
        code.restore_rax_rcx();
        self.numbered_exit = code.here();
        code.put(x86!("mov dword ptr [r11 + {EXIT_CODE}], {EXIT_NUMBERED}")).jump().towards(self.exit);
    }
}

/// Tells the service of the exit, and wakes it if it sleeps. `rbx` is the thread area, and `rbp` the control page.
fn ring_doorbell(code: &mut Assembler, has_rdtscp: bool) {
    if has_rdtscp {
        // Neither side spins while both are on one CPU.
        code.put(x86!(
            "mov ecx, [rbp + {HAS_CLOCK}]",
            "jrcxz 9f",
            "rdtscp",
            "mov [rbp + {LAST_EXIT_CPU}], ecx"
        ));
    }
    code.put(x86!(
        "mov rax, [rbx + {DOORBELL}]",
        "mov byte ptr [rax], 1",
        "mov ecx, 0",
        "xchg ecx, [rbp + {SERVICE_ASLEEP}]",
        "jrcxz 9f",
        // futex(SERVICE_ASLEEP, FUTEX_WAKE, 1)
        "lea rdi, [rbp + {SERVICE_ASLEEP}]",
        "mov esi, 1",
        "mov edx, 1",
        "mov eax, 202",
        "syscall",
    ));
}

/// Spins and sleeps by turns until `PENDING_EXIT` is 0.
fn wait_for_answer(code: &mut Assembler) -> WaitReferences {
    let start = code.here();
    let spin = code.put(x86!("mov r8d, [rbp + {SPINS}]")).here();
    let answered = code.put(x86!("mov ecx, [rbx + {PENDING_EXIT}]")).jump_if_rcx_is_zero();
    code.put(x86!("mov edx, ecx", "pause", "lea r8d, [r8 - 1]", "mov ecx, r8d"));
    let (has_spun_enough, again) = (code.jump_if_rcx_is_zero(), code.jump_short());
    code.aim_short(again, spin);
    code.bind(has_spun_enough);
    let lives = code.load_death_flag().jump_if_rcx_is_zero();
    let if_dead = code.jump().rel32();
    code.bind(lives);
    let must_spin = code.put(x86!("mov ecx, [rbp + {MAY_SLEEP}]")).jump_if_rcx_is_zero();
    code.aim_short(must_spin, start);
    // futex(PENDING_EXIT, FUTEX_WAIT, the exit code, the timeout)
    let timeout = code.put(x86!("xchg ecx, [rbx + {SLEEPING}]", "lea r10, [rip + 0x1000]")).rel32();
    code.put(x86!(
        "lea rdi, [rbx + {PENDING_EXIT}]",
        "mov esi, 0",
        "mov eax, 202",
        "syscall",
        "mov dword ptr [rbx + {SLEEPING}], 0",
    ));
    code.jump().towards(start);
    code.bind(answered);
    WaitReferences { timeout, if_dead }
}
