//! The routine by which translated code makes a system call, and the hooks that may bring it to whycpu's notice.

use super::assembler::{Assembler, Offset, x86};
use super::hooks::Hook;
use super::layout::{HOOKS, KEPT, R10};
use super::runtime::Runtime;

/// An entry of the table of hooks is the distance to its code from that of a plain call, in steps of this.
const HOOK_ALIGNMENT: u32 = 4;

impl Runtime {
    /// The entry of the table of hooks that stands for `hook`.
    pub fn hook_entry(&self, hook: Hook) -> u8 {
        self.hooks[hook as usize]
    }

    /// `syscall` overwrites `r11`, so `rbx` holds the slot across it.
    pub(super) fn system_call(&mut self, code: &mut Assembler, ask: Offset) {
        let report = code.here();
        code.put(x86!("mov dword ptr [r11 + {ASKED}], {ASK_AFTER_CALL}")).jump().towards(ask);
        let (if_short, if_slow) = (code.report_if_short(report), code.report_if_slow(report));

        self.system_call = code.here();
        code.put(x86!("mov [r11 + {NUMBER}], rax"));
        if self.stamps {
            code.stamp_kernel_entry(self);
        }
        // Nothing else tells how much of a timeout is gone when the call is interrupted.
        code.put(x86!(
            "mov rax, [r11 + {CONTROL}]",
            "mov ecx, [rax + {HAS_CLOCK}]",
            "jrcxz 9f",
            "mov [r11 + {RDX}], rdx",
            "rdtsc",
            "mov [r11 + {BEGAN}], eax",
            "mov [r11 + {BEGAN} + 4], edx",
            "mov rdx, [r11 + {RDX}]",
        ));
        code.put(x86!("movzx eax, word ptr [r11 + {NUMBER}]", "lea rcx, [rip + 0x1000]")).towards(HOOKS);
        let unhooked = code.put(x86!("movzx ecx, byte ptr [rcx + rax]")).jump_if_rcx_is_zero();
        let first_hook = code.put(x86!("lea rax, [rip + 0x1000]")).far();
        code.put(x86!("lea rax, [rax + 4 * rcx]", "jmp rax"));

        code.align(HOOK_ALIGNMENT);
        let plain = code.here();
        code.aim(first_hook, plain);
        code.bind(unhooked);
        self.enter_kernel(code, report);

        let mut begin = |code: &mut Assembler, hook: Hook| {
            code.align(HOOK_ALIGNMENT);
            self.hooks[hook as usize] =
                u8::try_from((code.here() - plain) / HOOK_ALIGNMENT).expect("hooks are short");
            code.here()
        };
        begin(code, Hook::Before);
        code.put(x86!("mov rax, [r11 + {NUMBER}]", "mov rcx, [r11 + {RCX}]"));
        code.put(x86!("mov dword ptr [r11 + {ASKED}], {ASK_BEFORE_CALL}")).jump().towards(ask);
        let [after, _, slow] = [(Hook::After, report), (Hook::IfShort, if_short), (Hook::IfSlow, if_slow)]
            .map(|(hook, then)| {
                let start = begin(code, hook);
                code.put(x86!(
                    "mov rcx, [r11 + {NEXT}]",
                    "mov [r11 + {UNREPORTED}], rcx",
                    "lea rcx, [rip + 0x1000]"
                ))
                .towards(then);
                code.put(x86!("mov [r11 + {NEXT}], rcx")).jump().towards(plain);
                start
            });
        const ACCESS_MODE: (i32, u32) = (0, 2);
        const WAIT_ALL: (i32, u32) = (1, 1);
        for (hook, register, (byte, bits), then) in [
            (Hook::IfSecondOpensToWrite, Some(6), ACCESS_MODE, after),
            (Hook::IfThirdOpensToWrite, Some(2), ACCESS_MODE, after),
            (Hook::IfThirdWaitsForAll, Some(2), WAIT_ALL, slow),
            (Hook::IfFourthWaitsForAll, None, WAIT_ALL, slow),
        ] {
            begin(code, hook);
            register.inspect(|&register| _ = code.store(KEPT, register));
            code.jump_by_low_bits(register.map_or(R10, |_| KEPT) + byte, bits, then, plain);
        }
        begin(code, Hook::Sigreturn);
        self.sigreturn(code, ask);
    }

    /// Makes the call, and goes to `report` if whycpu is dead or the call has failed with `EINTR`. A signal always
    /// stops the thread first, so that means that it was woken for one which another thread has taken.
    fn enter_kernel(&mut self, code: &mut Assembler, report: Offset) {
        code.put(x86!(
            "mov rax, [r11 + {NUMBER}]",
            "mov [r11 + {RBX}], rbx",
            "mov rbx, r11",
            "mov [r11 + {TOP}], r10",
            "mov r10, [r11 + {R10}]"
        ));
        self.kernel_entry = code.here();
        code.put(x86!(
            "syscall",
            "mov [rbx + {R11}], r11",
            "mov r11, rbx",
            "mov rbx, [r11 + {RBX}]",
            "mov r10, [r11 + {TOP}]"
        ));
        let lives = code.load_death_mark().jump_if_rcx_is_zero();
        let to_report = code.here();
        code.jump().towards(report);
        code.bind(lives);
        let is_interrupted = code.put(x86!("lea rcx, [rax + 4]")).jump_if_rcx_is_zero();
        code.aim_near(is_interrupted, to_report);
        code.put(x86!("jmp qword ptr [r11 + {NEXT}]"));
    }

    /// Has the kernel come back here with the slot, then puts the frame back as the handler left it.
    fn sigreturn(&mut self, code: &mut Assembler, ask: Offset) {
        code.put(x86!(
            "mov rax, [r11 + {NUMBER}]",
            "mov rcx, [rsp + {CONTEXT_RIP}]",
            "mov [r11 + {KEY}], rcx",
            "mov rcx, [rsp + {CONTEXT_R11}]",
            "mov [r11 + {SIGNAL_R11}], rcx",
            "mov [r11 + {SIGNAL_FRAME}], rsp",
            "mov [r11 + {TOP}], r10",
            "mov [rsp + {CONTEXT_R11}], r11",
            "lea rcx, [rip + 0x1000]",
        ));
        let landing = code.far();
        code.put(x86!("mov [rsp + {CONTEXT_RIP}], rcx"));
        self.sigreturn_entry = code.here();
        code.put(x86!("syscall", "ud2"));
        code.aim(landing, code.here());
        code.spill_pair().put(x86!(
            "mov rax, [r11 + {SIGNAL_FRAME}]",
            "mov rcx, [r11 + {KEY}]",
            "mov [rax + {CONTEXT_RIP}], rcx",
            "mov rcx, [r11 + {SIGNAL_R11}]",
            "mov [rax + {CONTEXT_R11}], rcx",
            "mov [r11 + {R11}], rcx",
            "mov [r11 + {R10}], r10",
            "mov r10, [r11 + {TOP}]",
        ));
        code.restore_pair()
            .put(x86!("mov dword ptr [r11 + {ASKED}], {ASK_AFTER_SIGNAL}"))
            .jump()
            .towards(ask);
    }
}

impl Assembler {
    /// After a call: goes to `report` unless its result is its third argument. Gives its own start.
    fn report_if_short(&mut self, report: Offset) -> Offset {
        let start = self.here();
        self.put(x86!("mov rcx, rdx", "not rcx", "lea rcx, [rax + rcx + 1]"))
            .report_unless_rcx_is_zero(report);
        start
    }

    /// After a call: goes to `report` if it took 2^20 ticks, beside which a request costs little. Gives its own start.
    fn report_if_slow(&mut self, report: Offset) -> Offset {
        let start = self.here();
        self.put(x86!(
            "mov rcx, [r11 + {CONTROL}]",
            "mov ecx, [rcx + {HAS_CLOCK}]",
            "jrcxz 9f",
            "mov [r11 + {RAX}], rax",
            "mov [r11 + {RDX}], rdx",
            "rdtsc",
            "mov ecx, [r11 + {BEGAN}]",
            "not ecx",
            "lea ecx, [rax + rcx + 1]",
            "lea rcx, [8 * rcx]",
            "lea rcx, [2 * rcx]",
            "mov [r11 + {KEPT}], rcx",
            "mov ecx, [r11 + {KEPT} + 3]",
            "mov rax, [r11 + {RAX}]",
            "mov rdx, [r11 + {RDX}]",
        ));
        self.report_unless_rcx_is_zero(report);
        start
    }

    fn report_unless_rcx_is_zero(&mut self, report: Offset) {
        let usual = self.jump_if_rcx_is_zero();
        self.jump().towards(report);
        self.bind(usual);
        self.put(x86!("jmp qword ptr [r11 + {UNREPORTED}]"));
    }

    /// Goes to `set` if any of the lowest `bits` of the byte at `field` is, and else to `clear`. Overwrites `rcx`.
    fn jump_by_low_bits(&mut self, field: i32, bits: u32, set: Offset, clear: Offset) {
        self.put(x86!("movzx ecx, byte ptr [r11 + 0x1000]")).with(field.cast_unsigned());
        (bits..8).for_each(|_| _ = self.put(x86!("lea ecx, [rcx + rcx]")));
        let is_clear = self.put(x86!("movzx ecx, cl")).jump_if_rcx_is_zero();
        self.jump().towards(set);
        self.bind(is_clear);
        self.jump().towards(clear);
    }
}
