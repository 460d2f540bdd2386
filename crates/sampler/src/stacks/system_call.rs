//! What a sample's registers tell of the system call that it fell in.
//!
//! They need neither the kernel's frames nor its symbols. And since the kernel returns to user mode with interrupts
//! off, some samples fall on the instruction after a call, with its result in a register. Those reach even a user who
//! may not sample the kernel.

use crate::code::{ImageCache, Mappings};
use whycpu_symbols::Registers;

/// The DWARF numbers of the registers that hold a call's result, its first argument and its third.
const RESULT: u8 = 0;
const FIRST_ARGUMENT: u8 = if IS_X86 { 5 } else { 0 };
const THIRD_ARGUMENT: u8 = if IS_X86 { 1 } else { 2 };
/// x86's `syscall` leaves its return address in `rcx`, and AArch64's `svc` takes its number in `x8`.
const RCX: u8 = 2;
const X8: u8 = 8;
const SVC: [u8; 4] = 0xd400_0001u32.to_le_bytes();
const IS_X86: bool = cfg!(target_arch = "x86_64");
/// The kernel's own codes for a call that it will repeat begin here.
const FIRST_RESTART_CODE: i64 = 512;
/// The shortest replies of real protocols are longer.
const TINY_BYTES: u64 = 3;

/// The system call that a thread was in, or had just left.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SampledCall {
    pub number: Option<u16>,
    /// How it ended, if it had.
    pub result: Option<CallResult>,
    /// Whether its first argument, taken as a descriptor, is a socket. `None` if that is unknown or closed by now.
    pub is_on_socket: Option<bool>,
    /// Whether its third argument, taken as a length, is a very few bytes.
    pub is_tiny: bool,
}

/// What a system call returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum CallResult {
    Zero,
    Positive,
    /// With this `errno`.
    Failed(u16),
}

impl SampledCall {
    /// The call that a thread of the process `pid` was at when it had these user-mode `registers`.
    pub fn at(
        registers: &Registers,
        is_in_kernel: bool,
        pid: u32,
        mappings: &Mappings,
        images: &ImageCache,
    ) -> Option<Self> {
        let address = registers.instruction_pointer();
        let code_before = || {
            let (image, bias) = mappings.image_at(address, images)?;
            image.bytes_at(bias.linked(address - 8))?.first_chunk::<8>().copied()
        };
        let number = if IS_X86 {
            registers.get(RCX).filter(|&rcx| rcx == address.0)?;
            code_before().and_then(x86_number)
        } else {
            code_before().filter(|code| code.ends_with(&SVC))?;
            registers.get(X8).and_then(|number| number.try_into().ok())
        };
        // AArch64 returns the result in place of the first argument.
        let descriptor = registers.get(FIRST_ARGUMENT).filter(|_| IS_X86 || is_in_kernel);
        Some(Self {
            number,
            result: registers.get(RESULT).filter(|_| !is_in_kernel).and_then(CallResult::of),
            is_on_socket: descriptor.and_then(|descriptor| is_socket(pid, descriptor.try_into().ok()?)),
            is_tiny: registers.get(THIRD_ARGUMENT).is_some_and(|length| length <= TINY_BYTES),
        })
    }
}

impl CallResult {
    /// `None` for a call that was interrupted, as the ptrace sampler's own stop does.
    fn of(value: u64) -> Option<Self> {
        match value.cast_signed().wrapping_neg() {
            0 => Some(Self::Zero),
            error if error == i64::from(libc::EINTR) => None,
            error @ 1..FIRST_RESTART_CODE => Some(Self::Failed(error as u16)),
            FIRST_RESTART_CODE..4096 => None,
            _ => Some(Self::Positive),
        }
    }
}

/// The number that `code` loads just before its `syscall`, as most of a C library's wrappers do.
fn x86_number(code: [u8; 8]) -> Option<u16> {
    match code {
        // mov eax, NUMBER
        [_, 0xb8, low, high, 0, 0, 0x0f, 0x05] => Some(u16::from_le_bytes([low, high])),
        // xor eax, eax
        [.., 0x31, 0xc0, 0x0f, 0x05] => Some(0),
        _ => None,
    }
}

fn is_socket(pid: u32, descriptor: u16) -> Option<bool> {
    let link = std::fs::read_link(format!("/proc/{pid}/fd/{descriptor}")).ok()?;
    Some(link.as_os_str().as_encoded_bytes().starts_with(b"socket:"))
}
