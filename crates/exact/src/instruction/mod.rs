//! What the stepper needs to know of an instruction. The translator asks the same, so both engines agree.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod cpuid;
#[cfg(any(target_arch = "aarch64", test))]
mod exclusive;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
#[cfg(target_arch = "x86_64")]
pub use {cpuid::cpu_level, x86_64::*};

use whycpu_address::RunAddress;
use whycpu_linux::ptrace::Registers;

/// The address of the instruction that a thread runs next.
#[inline]
pub fn program_counter(registers: &Registers) -> RunAddress {
    RunAddress(registers.instruction_pointer())
}

/// What an instruction does, as far as counting goes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(target_arch = "x86_64", derive(Copy))]
pub enum Kind {
    Plain,
    Call,
    Return,
    /// It jumps to the address in a register.
    JumpToRegister,
    /// It jumps to an address that it reads from memory.
    #[cfg_attr(target_arch = "aarch64", expect(dead_code, reason = "there is no such instruction"))]
    JumpThroughMemory,
    SystemCall,
    /// It has a `rep` prefix, and stops a stepper after each iteration.
    Repeat {
        /// How many bytes each iteration covers.
        element_bytes: u8,
        /// The bits of `rcx` that count the iterations: with 32-bit addresses, only the low half.
        counter_mask: u64,
    },
    /// It would show the program the stepper's trap flag.
    PushFlags,
    /// It may set the trap flag for the program itself.
    PopFlags,
    /// It tells the kernel of a restartable sequence.
    Restartable,
    /// It is an exclusive load, and starts this sequence.
    #[cfg(target_arch = "aarch64")]
    Exclusive(exclusive::Sequence),
    /// It is an exclusive load whose way to its store cannot be told.
    #[cfg(target_arch = "aarch64")]
    Unsteppable,
    /// whycpu emulates it, because it is a marker or has to be intercepted.
    Special(Special),
}
