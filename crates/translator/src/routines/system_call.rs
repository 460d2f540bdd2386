//! The routine by which translated code makes a system call, and the hooks that make some calls leave the cache.

use crate::layout::{CacheOffset, Gpr, HOOK_TABLE, R10, SCRATCH, SharedRoutines, SyscallHook};
use crate::x86::{Assembler, x86};

/// An entry of the hook table is the distance from the code for a plain call to that for its hook, in steps of this.
const HOOK_ALIGNMENT: u32 = 4;

/// The lowest `bits` bits of one byte of a system call's argument.
#[derive(Clone, Copy)]
struct ArgumentBits {
    byte: i32,
    bits: u32,
}

/// `O_ACCMODE`
const ACCESS_MODE: ArgumentBits = ArgumentBits { byte: 0, bits: 2 };
/// `MSG_WAITALL`
const WAIT_ALL: ArgumentBits = ArgumentBits { byte: 1, bits: 1 };

impl SharedRoutines {
    pub(super) fn emit_system_call(&mut self, code: &mut Assembler) {
        let exit_after = code.here();
        code.put(x86!("mov dword ptr [r11 + {EXIT_CODE}], {EXIT_AFTER_SYSCALL}")).jump().towards(self.exit);
        let (if_short, if_slow) = (exit_if_short(code, exit_after), exit_if_slow(code, exit_after));

        self.system_call = code.here();
        code.put(x86!("mov [r11 + {SYSCALL_NUMBER}], rax"));
        if self.instrumentation.timestamps {
            code.log_time(self, None);
        }
        // Nothing else tells how much of a timeout is gone when the call is interrupted.
        code.put(x86!(
            "mov rax, [r11 + {CONTROL}]",
            "mov ecx, [rax + {HAS_CLOCK}]",
            "jrcxz 9f",
            "mov [r11 + {RDX}], rdx",
            "rdtsc",
            "mov [r11 + {SYSCALL_TIME}], eax",
            "mov [r11 + {SYSCALL_TIME} + 4], edx",
            "mov rdx, [r11 + {RDX}]",
        ));
        code.put(x86!("movzx eax, word ptr [r11 + {SYSCALL_NUMBER}]", "lea rcx, [rip + 0x1000]"));
        code.towards(HOOK_TABLE);
        let unhooked = code.put(x86!("movzx ecx, byte ptr [rcx + rax]")).jump_if_rcx_is_zero();
        let hooks = code.put(x86!("lea rax, [rip + 0x1000]")).rel32();
        code.put(x86!("lea rax, [rax + 4 * rcx]", "jmp rax"));

        code.align(HOOK_ALIGNMENT);
        let plain = code.here();
        code.aim(hooks, plain);
        code.bind(unhooked);
        self.emit_kernel_entry(code, exit_after);

        self.begin_hook(code, SyscallHook::Before, plain);
        code.put(x86!("mov rax, [r11 + {SYSCALL_NUMBER}]", "mov rcx, [r11 + {RCX}]"));
        code.put(x86!("mov dword ptr [r11 + {EXIT_CODE}], {EXIT_BEFORE_SYSCALL}")).jump().towards(self.exit);

        // These make the plain call, with their own code put between it and the way back.
        let after_call = [
            (SyscallHook::After, exit_after),
            (SyscallHook::IfShort, if_short),
            (SyscallHook::IfSlow, if_slow),
        ];
        let [after, _, slow] = after_call.map(|(hook, then)| {
            let start = self.begin_hook(code, hook, plain);
            code.put(x86!("mov rcx, [r11 + {AFTER_SYSCALL}]", "mov [r11 + {AFTER_HOOK}], rcx"));
            code.put(x86!("lea rcx, [rip + 0x1000]")).towards(then);
            code.put(x86!("mov [r11 + {AFTER_SYSCALL}], rcx")).jump().towards(plain);
            start
        });
        for (hook, argument, bits, then) in [
            (SyscallHook::IfSecondOpensToWrite, Gpr::RSI, ACCESS_MODE, after),
            (SyscallHook::IfThirdOpensToWrite, Gpr::RDX, ACCESS_MODE, after),
            (SyscallHook::IfThirdWaitsForAll, Gpr::RDX, WAIT_ALL, slow),
            (SyscallHook::IfFourthWaitsForAll, Gpr::R10, WAIT_ALL, slow),
        ] {
            self.begin_hook(code, hook, plain);
            jump_by_argument(code, argument, bits, then, plain);
        }
        self.begin_hook(code, SyscallHook::Sigreturn, plain);
        self.emit_sigreturn(code);
    }

    /// Notes that the code for `hook` starts here, and gives that place.
    fn begin_hook(&mut self, code: &mut Assembler, hook: SyscallHook, plain: CacheOffset) -> CacheOffset {
        code.align(HOOK_ALIGNMENT);
        self.hook_entries[hook as usize] =
            u8::try_from((code.here() - plain) / HOOK_ALIGNMENT).expect("hooks are short");
        code.here()
    }

    /// Makes the call, and goes to `exit_after` if whycpu is dead or the call has failed with `EINTR`. A signal
    /// always stops the thread first, so `EINTR` here means that it was woken for one that another thread has taken.
    fn emit_kernel_entry(&mut self, code: &mut Assembler, exit_after: CacheOffset) {
        // `syscall` overwrites `r11`, and takes an argument in `r10`.
        code.put(x86!(
            "mov rax, [r11 + {SYSCALL_NUMBER}]",
            "mov [r11 + {RBX}], rbx",
            "mov rbx, r11",
            "mov [r11 + {TOP_FRAME}], r10",
            "mov byte ptr [r11 + {IN_KERNEL}], 1",
            "mov r10, [r11 + {R10}]"
        ));
        self.kernel_entry = code.here();
        code.put(x86!(
            "syscall",
            "mov [rbx + {R11}], r11",
            "mov r11, rbx",
            "mov rbx, [r11 + {RBX}]",
            "mov r10, [r11 + {TOP_FRAME}]",
            "mov byte ptr [r11 + {IN_KERNEL}], 0"
        ));
        let lives = code.load_death_flag().jump_if_rcx_is_zero();
        let to_exit = code.here();
        code.jump().towards(exit_after);
        code.bind(lives);
        let is_interrupted = code.put(x86!("lea rcx, [rax + 4]")).jump_if_rcx_is_zero();
        code.aim_short(is_interrupted, to_exit);
        code.put(x86!("jmp qword ptr [r11 + {AFTER_SYSCALL}]"));
    }

    /// Patches the signal frame so that the kernel comes back here with `r11` intact, then puts the frame back as
    /// the handler left it, and leaves the cache.
    fn emit_sigreturn(&mut self, code: &mut Assembler) {
        code.put(x86!(
            "mov rax, [r11 + {SYSCALL_NUMBER}]",
            "mov rcx, [rsp + {UCONTEXT_RIP}]",
            "mov [r11 + {TARGET}], rcx",
            "mov rcx, [rsp + {UCONTEXT_R11}]",
            "mov [r11 + {SIGNAL_R11}], rcx",
            "mov [r11 + {SIGNAL_FRAME}], rsp",
            "mov [r11 + {TOP_FRAME}], r10",
            "mov [rsp + {UCONTEXT_R11}], r11",
            "lea rcx, [rip + 0x1000]",
        ));
        let back = code.rel32();
        code.put(x86!("mov [rsp + {UCONTEXT_RIP}], rcx"));
        self.sigreturn_entry = code.here();
        code.put(x86!("syscall", "ud2"));
        code.aim(back, code.here());
        code.spill_rax_rcx().put(x86!(
            "mov rax, [r11 + {SIGNAL_FRAME}]",
            "mov rcx, [r11 + {TARGET}]",
            "mov [rax + {UCONTEXT_RIP}], rcx",
            "mov rcx, [r11 + {SIGNAL_R11}]",
            "mov [rax + {UCONTEXT_R11}], rcx",
            "mov [r11 + {R11}], rcx",
            "mov [r11 + {R10}], r10",
            "mov r10, [r11 + {TOP_FRAME}]",
        ));
        code.restore_rax_rcx().put(x86!("mov dword ptr [r11 + {EXIT_CODE}], {EXIT_AFTER_SIGNAL}"));
        code.jump().towards(self.exit);
    }
}

/// After a call: goes to `exit` unless its result is its third argument. Gives its own start.
fn exit_if_short(code: &mut Assembler, exit: CacheOffset) -> CacheOffset {
    let start = code.here();
    code.put(x86!("mov rcx, rdx", "not rcx", "lea rcx, [rax + rcx + 1]"));
    exit_unless_rcx_is_zero(code, exit);
    start
}

/// After a call: goes to `exit` if it took 2^20 ticks, beside which an exit costs little. Gives its own start.
fn exit_if_slow(code: &mut Assembler, exit: CacheOffset) -> CacheOffset {
    let start = code.here();
    code.put(x86!(
        "mov rcx, [r11 + {CONTROL}]",
        "mov ecx, [rcx + {HAS_CLOCK}]",
        "jrcxz 9f",
        "mov [r11 + {RAX}], rax",
        "mov [r11 + {RDX}], rdx",
        "rdtsc",
        "mov ecx, [r11 + {SYSCALL_TIME}]",
        "not ecx",
        "lea ecx, [rax + rcx + 1]",
        // A shift would change the flags, so this goes left by 4 bits and then right by 3 bytes.
        "lea rcx, [8 * rcx]",
        "lea rcx, [2 * rcx]",
        "mov [r11 + {SCRATCH}], rcx",
        "mov ecx, [r11 + {SCRATCH} + 3]",
        "mov rax, [r11 + {RAX}]",
        "mov rdx, [r11 + {RDX}]",
    ));
    exit_unless_rcx_is_zero(code, exit);
    start
}

fn exit_unless_rcx_is_zero(code: &mut Assembler, exit: CacheOffset) {
    let usual = code.jump_if_rcx_is_zero();
    code.jump().towards(exit);
    code.bind(usual);
    code.put(x86!("jmp qword ptr [r11 + {AFTER_HOOK}]"));
}

/// Goes to `set` if any of these bits of `argument` is set, and else to `clear`. Overwrites `rcx`.
fn jump_by_argument(
    code: &mut Assembler,
    argument: Gpr,
    ArgumentBits { byte, bits }: ArgumentBits,
    set: CacheOffset,
    clear: CacheOffset,
) {
    let field = if argument == Gpr::R10 { R10 } else { SCRATCH };
    if argument != Gpr::R10 {
        code.store(field, argument);
    }
    code.put(x86!("movzx ecx, byte ptr [r11 + 0x1000]")).with((field + byte).cast_unsigned());
    for _ in bits..8 {
        code.put(x86!("lea ecx, [rcx + rcx]"));
    }
    let is_clear = code.put(x86!("movzx ecx, cl")).jump_if_rcx_is_zero();
    code.jump().towards(set);
    code.bind(is_clear);
    code.jump().towards(clear);
}
