//! The routines that all translated code shares. None of them changes the flags or uses the program's stack.

use super::assembler::{Assembler, Offset, x86};
use super::hooks::Hook;
use super::layout::{ASIDE, RUNTIME, TAG_RETURN};
use super::sequences::Payload;
use std::ops::Range;
use std::sync::LazyLock;

/// How long a waiting thread sleeps before it looks whether whycpu still lives.
const NAP_NS: u64 = 20_000_000;

/// Where the routines lie.
#[derive(Clone, Debug, Default)]
pub struct Runtime {
    /// Whether calls go to the log, and not into the thread's own tree.
    pub logs_calls: bool,
    /// Whether each record of a call, jump, return or system call comes with the time.
    pub stamps: bool,
    /// Asks for errand `TAG`, and goes where the answer says. All registers are the program's.
    pub errand: Offset,
    /// The same, with `rax` and `rcx` spilled.
    pub errand_after_spill: Offset,
    /// From here on a thread's registers are all in `ASIDE`, and up to its end.
    pub waiting: Range<Offset>,
    /// Moves `LOG` from the end of a chunk, which `rax` holds, to a free one, then jumps to `rcx`.
    pub turn_page: Offset,
    /// Returns to `rax`, which is spilled and was read from the top of the stack.
    pub ret: Offset,
    /// The same from code that may have switched stacks.
    pub ret_after_switch: Offset,
    pub ret_from_leaf: Offset,
    pub find_child: Offset,
    /// Makes the system call of errand `TAG`, then jumps to `NEXT`. `rcx` is spilled.
    pub system_call: Offset,
    /// The `syscall` instruction in it, at which `rbx` holds the slot.
    pub kernel_entry: Offset,
    /// The one for `rt_sigreturn`, at which the signal frame is patched.
    pub sigreturn_entry: Offset,
    /// Where the routines end. The last is that which leads on from `rt_sigreturn`.
    pub end: Offset,
    /// For each kind of hook, its entry in the table.
    pub(super) hooks: [u8; Hook::KINDS],
}

impl Runtime {
    pub fn assemble(code: &mut Assembler, logs_calls: bool, stamps: bool) -> Self {
        let mut runtime = Self { logs_calls, stamps, ..Self::default() };
        code.restart(RUNTIME);
        // The last gate of every chain.
        code.put(x86!("mov dword ptr [r11 + {ASKED}], {ASK_GATE}"));
        let ask = runtime.request(code);
        runtime.errand_after_spill = code.here();
        code.restore_pair();
        runtime.errand = code.here();
        code.put(x86!("mov dword ptr [r11 + {ASKED}], {ASK_ERRAND}")).jump().towards(ask);
        runtime.turn_page(code, ask);
        if logs_calls {
            runtime.logged_return(code);
        } else {
            runtime.find_child(code, ask);
            runtime.return_from_frame(code, ask);
        }
        runtime.system_call(code, ask);
        runtime.end = code.here();
        runtime
    }

    /// Rings for the service, waits for the answer to `ASKED` unless that is 0, and jumps to `RESUME`. Keeps every register.
    fn request(&mut self, code: &mut Assembler) -> Offset {
        let start = code.here();
        let registers = || (0..16).filter(|&register| register != 11);
        for register in registers() {
            code.store(ASIDE + 8 * i32::from(register), register);
        }
        if self.stamps {
            code.put(x86!("rdtsc", "mov [r11 + {PAUSED}], eax", "mov [r11 + {PAUSED} + 4], edx"));
        }
        code.put(x86!("mov ecx, [r11 + {ASKED}]", "mov [r11 + {HOLD}], ecx"));
        self.waiting.start = code.here();
        code.put(x86!("mov rbx, r11", "mov rbp, [rbx + {CONTROL}]"));
        if *HAS_RDTSCP {
            code.put(x86!(
                "mov ecx, [rbp + {HAS_CLOCK}]",
                "jrcxz 9f",
                "rdtscp",
                "mov [rbp + {RINGING_CPU}], ecx"
            ));
        }
        code.put(x86!(
            "mov rax, [rbx + {BELL}]",
            "mov byte ptr [rax], 1",
            "mov ecx, 0",
            "xchg ecx, [rbp + {ASLEEP}]",
            "jrcxz 9f",
            // futex(ASLEEP, FUTEX_WAKE, 1)
            "lea rdi, [rbp + {ASLEEP}]",
            "mov esi, 1",
            "mov edx, 1",
            "mov eax, 202",
            "syscall",
        ));
        let look = code.here();
        let spin = code.put(x86!("mov r8d, [rbp + {SPINS}]")).here();
        let answered = code.put(x86!("mov ecx, [rbx + {HOLD}]")).jump_if_rcx_is_zero();
        code.put(x86!("mov edx, ecx", "pause", "lea r8d, [r8 - 1]", "mov ecx, r8d"));
        let (is_tired, again) = (code.jump_if_rcx_is_zero(), code.jump_near());
        code.aim_near(again, spin);
        code.bind(is_tired);
        let lives = code.load_death_mark().jump_if_rcx_is_zero();
        let is_dead = code.jump().far();
        code.bind(lives);
        let must_spin = code.put(x86!("mov ecx, [rbp + {MAY_SLEEP}]")).jump_if_rcx_is_zero();
        code.aim_near(must_spin, look);
        // futex(HOLD, FUTEX_WAIT, the request, the nap)
        let nap = code.put(x86!("xchg ecx, [rbx + {SLEEPING}]", "lea r10, [rip + 0x1000]")).far();
        code.put(x86!(
            "lea rdi, [rbx + {HOLD}]",
            "mov esi, 0",
            "mov eax, 202",
            "syscall",
            "mov dword ptr [rbx + {SLEEPING}], 0",
        ));
        code.jump().towards(look);
        code.bind(answered);
        code.put(x86!("mov r11, rbx"));
        self.waiting.end = code.here();
        if self.stamps {
            code.put(x86!(
                "mov ecx, [r11 + {ASKED}]",
                "jrcxz 9f",
                "rdtsc",
                "mov [r11 + {RESUMED}], eax",
                "mov [r11 + {RESUMED} + 4], edx"
            ));
        }
        for register in registers() {
            code.load(register, ASIDE + 8 * i32::from(register));
        }
        code.put(x86!("jmp qword ptr [r11 + {RESUME}]"));
        code.aim(nap, code.here());
        code.put([0, NAP_NS].map(u64::to_le_bytes).as_flattened());
        code.aim(is_dead, code.here());
        self.escape(code);
        start
    }

    fn turn_page(&mut self, code: &mut Assembler, ask: Offset) {
        self.turn_page = code.here();
        let full = code.put(x86!("mov [r11 + {RESUME}], rcx", "mov rcx, [rax]")).jump_if_rcx_is_zero();
        code.put(x86!(
            "mov qword ptr [rax], 0",
            "mov [r11 + {LOG}], rcx",
            "mov dword ptr [r11 + {ASKED}], 0"
        ))
        .jump()
        .towards(ask);
        code.bind(full);
        code.put(x86!("mov dword ptr [r11 + {ASKED}], {ASK_ROOM}")).jump().towards(ask);
    }

    /// As [`Self::return_from_frame`], but with continuations found by the stack pointer, and by way of a gate
    /// where there is none. It leaves the record in `rax`, for the continuation to sign, and the original
    /// address in `rcx`.
    fn logged_return(&mut self, code: &mut Assembler) {
        code.align(32);
        (self.ret, self.ret_after_switch) = (code.here(), code.here());
        code.put(x86!(
            "mov [r11 + {RCX}], rcx",
            "mov [r11 + {KEY}], rax",
            "movzx ecx, sp",
            "mov rcx, [r11 + rcx + {RETURNS}]",
            "lea rcx, [rcx + rax + 1]",
        ));
        let expected = code.jump_if_rcx_is_zero();
        let unexpected = code.jump().far();
        let turner = code.page_turner(self);
        code.bind(expected);
        code.put(x86!("movzx ecx, sp", "mov rcx, [r11 + rcx + {CONTINUATIONS}]", "mov [rsp], rcx"));
        code.log(self, Some(turner), None, Payload::StackPointer);
        code.put(x86!("mov rcx, [r11 + {KEY}]", "ret"));

        code.aim(unexpected, code.here());
        code.find_gate(TAG_RETURN).put(x86!("jmp rax"));
    }
}

/// In a virtual machine, asking takes tens of microseconds.
static HAS_RDTSCP: LazyLock<bool> =
    LazyLock::new(|| std::arch::x86_64::__cpuid(0x8000_0001).edx & 1 << 27 != 0);
