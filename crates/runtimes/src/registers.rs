//! The registers of x86-64, as the unwinders of generated code need them.

use whycpu_address::RunAddress;
use whycpu_symbols::Registers;

/// DWARF's number for each general register, in the order of their encodings.
pub(crate) const DWARF_NUMBERS: [u8; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];

/// The registers of a caller. Generated code preserves no others.
pub(crate) fn caller(pc: u64, stack_pointer: u64, frame_pointer: Option<u64>) -> Registers {
    Registers::from_pointers(RunAddress(pc), RunAddress(stack_pointer)).with_frame_pointer(frame_pointer)
}
