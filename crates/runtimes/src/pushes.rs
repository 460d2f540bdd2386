//! Steps out of generated x86-64 code that begins by pushing registers, and keeps no frame pointer.

use whycpu_address::RunAddress;
use whycpu_symbols::{GeneratedFrame, Registers};

/// The DWARF numbers of the registers that calls preserve.
pub(crate) const RBX: u8 = 3;
pub(crate) const RBP: u8 = 6;
pub(crate) const R12: u8 = 12;
pub(crate) const R13: u8 = 13;
pub(crate) const R14: u8 = 14;
pub(crate) const R15: u8 = 15;

/// The registers of the caller of `frame`, if an address that returns to native code lies `words` above its stack
/// pointer. Its prologue has `pushed` these registers, of which fewer are on the stack on the way in and out.
pub(crate) fn native_caller(frame: &GeneratedFrame, words: u64, pushed: &[u8]) -> Option<Registers> {
    let slot = frame.registers.stack_pointer().0.checked_add(8 * words)?;
    let next = frame.word(slot).ok().map(RunAddress).filter(|&next| frame.follows_native_call(next))?;
    let mut caller = Registers::from_pointers(next, RunAddress(slot.checked_add(8)?));
    for number in [RBX, RBP, R12, R13, R14, R15] {
        let depth = (1..=words).zip(pushed).find(|&(_, &register)| register == number);
        let value = depth.map_or(frame.registers.get(number), |(depth, _)| frame.word(slot - 8 * depth).ok());
        caller = value.map_or(caller, |value| caller.with(number, value));
    }
    Some(caller)
}
