//! Telling AArch64 instructions apart.

use super::Kind;
use super::exclusive::{Sequence, is_load};
use crate::api::Transfer;
use crate::code::{BranchKind, Code, CodeInfo};
use whycpu_address::RunAddress;
use whycpu_linux::process::Memory;
use whycpu_linux::ptrace::Registers;

pub const SYSTEM_CALL_BYTES: u64 = 4;
/// `ror x12` by 3, 13, 51 and 61: twice round.
const MARKER_PREAMBLE: [u32; 4] = [0x93cc_0d8c, 0x93cc_358c, 0x93cc_cd8c, 0x93cc_f58c];
/// `orr x10, x10, x10`
const MARKER: u32 = 0xaa0a_014a;

/// An instruction that whycpu carries out itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Special {
    /// The last instruction of a marker.
    Marker,
    /// The jump, through this register, onto another goroutine's stack.
    Goroutine(u8),
}

impl Special {
    pub fn follows_stack_copy(self) -> bool {
        false
    }

    pub fn branch(self) -> BranchKind {
        BranchKind::Jump
    }

    /// Does to `registers` what the instruction would, and gives the address of a marker's request.
    pub fn apply(self, length: u8, _: &Memory, registers: &mut Registers) -> Option<u64> {
        registers.pc = match self {
            Self::Marker => registers.pc.wrapping_add(length.into()),
            Self::Goroutine(register) => registers.regs.get(usize::from(register)).copied().unwrap_or(0),
        };
        (self == Self::Marker).then_some(registers.regs[4])
    }
}

/// Gives a client request its result.
pub fn answer_request(registers: &mut Registers, answer: u64) {
    registers.regs[3] = answer;
}

/// The kind and length of the instruction at `address`.
pub fn read_instruction(code: &Code, info: &CodeInfo, address: RunAddress) -> (Kind, u8) {
    let RunAddress(address) = address;
    let word_at = |address: u64| code.memory.array(address).map_or(0, u32::from_le_bytes);
    let word = word_at(address);
    let follows_preamble =
        || (0..4).all(|n| word_at(address.wrapping_sub(16 - 4 * n)) == MARKER_PREAMBLE[n as usize]);
    // Of the branches to a register, with or without pointer authentication: 0 jumps, 1 calls, 2 returns.
    let by_register = (word >> 25 == 0b110_1011).then_some(word >> 21 & 7);
    let kind = match by_register {
        Some(0) if info.switches_goroutine => Kind::Special(Special::Goroutine((word >> 5 & 31) as u8)),
        Some(0) => Kind::JumpToRegister,
        Some(1) => Kind::Call,
        Some(2) => Kind::Return,
        _ if word >> 26 == 0b10_0101 => Kind::Call,
        _ if word & 0xffe0_001f == 0xd400_0001 => Kind::SystemCall,
        _ if is_load(word) => Sequence::at(address, word_at).map_or(Kind::Unsteppable, Kind::Exclusive),
        _ if word == MARKER && follows_preamble() => Kind::Special(Special::Marker),
        _ => Kind::Plain,
    };
    (kind, 4)
}

/// Only x86-64 code is written out as a processor trace, which is what needs to tell transfers apart.
pub fn read_transfer(_: &Memory, _: RunAddress) -> (Transfer, u8) {
    (Transfer::Fixed, 4)
}

/// Where the return address would lie as a function starts, if calls pushed it.
pub fn entry_slot(registers: &Registers) -> u64 {
    registers.sp.wrapping_sub(8)
}

/// The argument with this `index`, of the first eight that are integers or pointers, of a function that starts.
pub fn argument(registers: &Registers, index: u8) -> u64 {
    registers.regs[usize::from(index)]
}

/// Only a trace reads these, and that needs x86-64.
pub fn word_at(_: whycpu_symbols::ValueLocation, _: u32, _: &Registers, _: &Memory) -> Option<u64> {
    None
}

pub fn return_address(_: &Memory, registers: &Registers) -> RunAddress {
    RunAddress(registers.regs[30])
}

pub fn iterations_left(_: &Registers) -> u64 {
    0
}

pub fn traps_itself(_: &Registers) -> bool {
    false
}

pub fn clear_trap_flag(_: &mut Registers) {}

pub fn hide_trap_flag(_: &Memory, _: &Registers) {}

/// The kernel changes that only at `execve`.
pub fn is_32_bit(_: &Registers) -> bool {
    false
}

/// The CPU that a program sees under `--repeatable`.
pub fn cpu_level() -> &'static str {
    "native"
}
