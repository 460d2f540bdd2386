//! The system call that a thread was in when it was first stopped.

use crate::ptrace::{Registers, SystemCall, Tracee};

#[cfg(target_arch = "x86_64")]
impl Tracee {
    /// The call that a thread with `registers` is at the end of.
    pub fn call_at_stop(self, registers: &Registers, _was_asleep: bool) -> Option<SystemCall> {
        // `int 0x80` has other numbers and arguments, and leaves `rcx` alone.
        registers.current_system_call().filter(|_| registers.rcx == registers.rip)
    }
}

#[cfg(target_arch = "aarch64")]
impl Tracee {
    /// The call that a thread with `registers` is at the end of. Its result has overwritten its first argument, of
    /// which the kernel shows a copy only while it takes the thread to be in a call.
    pub fn call_at_stop(self, registers: &Registers, was_asleep: bool) -> Option<SystemCall> {
        use crate::process::read_stack;
        const SVC: [u8; 4] = 0xd400_0001u32.to_le_bytes();
        const NT_ARM_SYSTEM_CALL: usize = 0x404;
        let mut call = registers.coming_system_call();
        if super::in_trampoline(self, &mut { *registers }).is_some() {
            return Some(call);
        }
        let follows_call = read_stack(self.0, registers.pc.wrapping_sub(4), &mut [0; 4]) == SVC;
        if !follows_call || !was_asleep && self.may_have_left_handler(registers) {
            return None;
        }
        let set_number = |mut number: i32| {
            let mut vector = libc::iovec { iov_base: (&raw mut number).cast(), iov_len: 4 };
            // SAFETY: the kernel reads the 4 bytes that `vector` describes.
            unsafe {
                self.request(
                    libc::PTRACE_SETREGSET as u32,
                    NT_ARM_SYSTEM_CALL,
                    (&raw mut vector).expose_provenance(),
                )
            }
        };
        set_number(call.number as i32).ok()?;
        let shown = std::fs::read_to_string(format!("/proc/{}/syscall", self.0));
        set_number(-1).ok()?;
        call.arguments[0] =
            u64::from_str_radix(shown.ok()?.split(' ').nth(1)?.strip_prefix("0x")?, 16).ok()?;
        Some(call)
    }

    /// Whether a signal's frame below its stack leads here. The kernel's copy may then be of `rt_sigreturn`.
    fn may_have_left_handler(self, registers: &Registers) -> bool {
        let place = [registers.sp, registers.pc].map(u64::to_ne_bytes);
        (1..=4).any(|pages| {
            let mut bytes = [0; 4096 + 8];
            let below =
                crate::process::read_stack(self.0, registers.sp.wrapping_sub(4096 * pages), &mut bytes);
            below.as_chunks::<8>().0.windows(2).any(|pair| pair == place)
        })
    }
}
