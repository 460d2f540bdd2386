//! A stopped thread's general registers.

use super::{Result, Tracee};
use std::ops::{Deref, DerefMut};

/// A stopped thread's general registers, as the kernel lays them out.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Registers(libc::user_regs_struct);

impl Deref for Registers {
    type Target = libc::user_regs_struct;
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Registers {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl Default for Registers {
    fn default() -> Self {
        // SAFETY: the struct is nothing but 64-bit integers.
        unsafe { std::mem::zeroed() }
    }
}

const NT_PRSTATUS: usize = libc::NT_PRSTATUS as usize;
const WORDS: usize = size_of::<Registers>() / 8;

// The kernel's private results for a system call that a signal interrupted.
const RESTART_UNLESS_FORBIDDEN: i64 = -512;
const RESTART_ALWAYS: i64 = -513;
pub(super) const RESTART_UNLESS_HANDLED: i64 = -514;
pub(super) const RESTART_WITH_TIME_LEFT: i64 = -516;

pub(super) const SYSTEM_CALL_BYTES: u64 = if cfg!(target_arch = "x86_64") { 2 } else { 4 };

/// Whether `result` says that a signal cut a system call short, to be repeated.
pub(super) fn is_restart(result: i64) -> bool {
    matches!(
        result,
        RESTART_UNLESS_FORBIDDEN | RESTART_ALWAYS | RESTART_UNLESS_HANDLED | RESTART_WITH_TIME_LEFT
    )
}

/// A system call that a thread is about to make, or has made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SystemCall {
    /// Its number, as in `libc::SYS_read`.
    pub number: i64,
    /// Its arguments.
    pub arguments: [u64; 6],
}

impl Registers {
    /// Whether the result register says that a signal cut a system call short, to be repeated.
    pub fn result_is_restart(&self) -> bool {
        is_restart(self.result())
    }

    /// Puts the thread at the end of `call`, with `result`.
    pub fn set_system_call(&mut self, call: &SystemCall, result: i64) {
        self.set_arguments(call);
        self.set_result(result);
    }

    /// The registers in the order of `NT_PRSTATUS`.
    pub fn words(self) -> [u64; WORDS] {
        // SAFETY: the struct is nothing but 64-bit integers.
        unsafe { std::mem::transmute(self) }
    }
}

impl Tracee {
    /// Its registers. A 32-bit thread's are refused.
    pub fn registers(self) -> Result<Registers> {
        let mut words = [0u64; WORDS];
        if self.transfer(libc::PTRACE_GETREGSET as u32, NT_PRSTATUS, &mut words)? != size_of::<Registers>() {
            return Err(std::io::Error::other("it runs 32-bit code").into());
        }
        // SAFETY: the struct is nothing but 64-bit integers.
        Ok(unsafe { std::mem::transmute::<[u64; WORDS], Registers>(words) })
    }

    /// Replaces its registers.
    pub fn set_registers(self, registers: &Registers) -> Result<()> {
        self.transfer(libc::PTRACE_SETREGSET as u32, NT_PRSTATUS, &mut registers.words()).map(drop)
    }

    /// Reads or writes the registers of one `set`, and gives their size.
    pub(super) fn transfer(self, request: u32, set: usize, words: &mut [u64]) -> Result<usize> {
        let mut vector = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: size_of_val(words) };
        // SAFETY: the kernel stays within the buffer that `vector` describes.
        unsafe { self.request(request, set, (&raw mut vector).expose_provenance()) }?;
        Ok(vector.iov_len)
    }
}

#[cfg(target_arch = "x86_64")]
impl Registers {
    /// The address of the next instruction.
    pub fn instruction_pointer(&self) -> u64 {
        self.rip
    }

    /// The stack pointer.
    pub fn stack_pointer(&self) -> u64 {
        self.rsp
    }

    /// Has the thread go on at `address`.
    pub fn set_instruction_pointer(&mut self, address: u64) {
        self.rip = address;
    }

    /// Moves its stack.
    pub fn set_stack_pointer(&mut self, address: u64) {
        self.rsp = address;
    }

    /// The call that a system-call instruction would make now.
    pub fn coming_system_call(&self) -> SystemCall {
        let arguments = [self.rdi, self.rsi, self.rdx, self.r10, self.r8, self.r9];
        SystemCall { number: i64::from(self.rax as i32), arguments }
    }

    /// The system call that the thread is in or just leaving.
    pub fn current_system_call(&self) -> Option<SystemCall> {
        let number = self.orig_rax.cast_signed();
        (number >= 0).then(|| SystemCall { number, ..self.coming_system_call() })
    }

    /// The result of the system call just made.
    pub fn result(&self) -> i64 {
        self.rax.cast_signed()
    }

    /// Whether the kernel will go back two bytes and repeat the system call, unless a handler runs first.
    pub fn restarts_system_call(&self) -> bool {
        self.current_system_call().is_some() && self.result_is_restart()
    }

    /// Sets the result of the system call just made.
    pub fn set_result(&mut self, result: i64) {
        self.rax = result.cast_unsigned();
    }

    /// Sets the result of the system call, and marks it as finished so that no later stop restarts it.
    pub fn end_system_call(&mut self, result: i64) {
        (self.rax, self.orig_rax) = (result.cast_unsigned(), u64::MAX);
    }

    /// Takes the thread from the end of `call` back to its instruction.
    pub fn undo_system_call(&mut self, call: &SystemCall) {
        self.end_system_call(call.number);
        self.rip = self.rip.wrapping_sub(SYSTEM_CALL_BYTES);
    }

    fn set_arguments(&mut self, call: &SystemCall) {
        let own = &mut self.0;
        [own.rdi, own.rsi, own.rdx, own.r10, own.r8, own.r9] = call.arguments;
        (own.orig_rax, own.rcx, own.r11) = (call.number.cast_unsigned(), own.rip, own.eflags);
    }

    /// Marks the call as having brought nothing. The kernel's `code` says what a handler makes of that.
    pub(super) fn set_interrupted(&mut self, code: i64) {
        self.set_result(code);
    }

    /// Has a paused thread that is just past a system-call instruction make `call` there.
    pub(super) fn repeat_system_call(&mut self, call: &SystemCall, code: i64) {
        self.set_system_call(call, code);
    }

    /// What the thread would go on with, were it paused with these and no handler ran.
    pub(super) fn as_restarted(mut self) -> Self {
        if self.restarts_system_call() {
            let keeps_deadline = self.result() == RESTART_WITH_TIME_LEFT;
            let number = if keeps_deadline { libc::SYS_restart_syscall } else { self.orig_rax.cast_signed() };
            self.undo_system_call(&SystemCall { number, ..SystemCall::default() });
        }
        self
    }

    /// These registers, moved past the `syscall` instruction that they point to.
    pub(super) fn after_system_call(mut self) -> Self {
        self.rip = self.rip.wrapping_add(SYSTEM_CALL_BYTES);
        self
    }

    /// What the restart trampoline changes beside a call's arguments: a register, the flags, the address, the stack.
    pub(super) fn trampoline_state(&self) -> [u64; 4] {
        [self.rbx, self.eflags, self.rip, self.rsp]
    }

    pub(super) fn set_trampoline_state(&mut self, state: [u64; 4]) {
        [self.rbx, self.eflags, self.rip, self.rsp] = state;
    }

    /// The register with this number in the instruction encoding.
    pub fn numbered(&mut self, number: u8) -> &mut u64 {
        match number & 15 {
            0 => &mut self.rax,
            1 => &mut self.rcx,
            2 => &mut self.rdx,
            3 => &mut self.rbx,
            4 => &mut self.rsp,
            5 => &mut self.rbp,
            6 => &mut self.rsi,
            7 => &mut self.rdi,
            8 => &mut self.r8,
            9 => &mut self.r9,
            10 => &mut self.r10,
            11 => &mut self.r11,
            12 => &mut self.r12,
            13 => &mut self.r13,
            14 => &mut self.r14,
            _ => &mut self.r15,
        }
    }
}

#[cfg(target_arch = "aarch64")]
impl Registers {
    /// The address of the next instruction.
    pub fn instruction_pointer(&self) -> u64 {
        self.pc
    }

    /// The stack pointer.
    pub fn stack_pointer(&self) -> u64 {
        self.sp
    }

    /// Has the thread go on at `address`.
    pub fn set_instruction_pointer(&mut self, address: u64) {
        self.pc = address;
    }

    /// Moves its stack.
    pub fn set_stack_pointer(&mut self, address: u64) {
        self.sp = address;
    }

    /// The call that a system-call instruction would make now.
    pub fn coming_system_call(&self) -> SystemCall {
        SystemCall {
            number: i64::from(self.regs[8] as i32),
            arguments: std::array::from_fn(|n| self.regs[n]),
        }
    }

    /// The system call that the thread is in, provided that it is in one.
    pub fn current_system_call(&self) -> Option<SystemCall> {
        Some(self.coming_system_call())
    }

    /// The result of the system call just made.
    pub fn result(&self) -> i64 {
        self.regs[0].cast_signed()
    }

    /// Always false: this kernel goes back to the instruction before it stops the thread.
    pub fn restarts_system_call(&self) -> bool {
        false
    }

    /// Sets the result of the system call just made.
    pub fn set_result(&mut self, result: i64) {
        self.regs[0] = result.cast_unsigned();
    }

    /// Sets the result of the system call. AArch64 has no register that marks one as unfinished.
    pub fn end_system_call(&mut self, result: i64) {
        self.set_result(result);
    }

    /// Takes the thread from the end of `call` back to its instruction.
    pub fn undo_system_call(&mut self, call: &SystemCall) {
        self.set_arguments(call);
        self.pc = self.pc.wrapping_sub(SYSTEM_CALL_BYTES);
    }

    fn set_arguments(&mut self, call: &SystemCall) {
        self.regs[..6].copy_from_slice(&call.arguments);
        self.regs[8] = call.number.cast_unsigned();
    }

    /// Marks the call as having brought nothing.
    pub(super) fn set_interrupted(&mut self, _code: i64) {
        self.set_result(-i64::from(libc::EINTR));
    }

    /// Has a paused thread that is just past a system-call instruction make `call` there.
    pub(super) fn repeat_system_call(&mut self, call: &SystemCall, _code: i64) {
        self.undo_system_call(call);
    }

    /// What the restart trampoline changes beside a call's arguments: a register, the flags, the address, the stack.
    pub(super) fn trampoline_state(&self) -> [u64; 4] {
        [self.regs[9], self.pstate, self.pc, self.sp]
    }

    pub(super) fn set_trampoline_state(&mut self, state: [u64; 4]) {
        [self.regs[9], self.pstate, self.pc, self.sp] = state;
    }
}
