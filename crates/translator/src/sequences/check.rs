//! Checks that changeable code is still what was translated.
//!
//! It compares a checksum: `crc32` is the only way to compare memory with a constant that leaves the flags alone
//! and takes one instruction a word.

use crate::decode::MAX_CHECKED_BYTES;
use crate::layout::{Gpr, SharedRoutines};
use crate::x86::{Assembler, x86};
use whycpu_address::RunAddress;

impl Assembler {
    /// Takes `exit` unless the memory at `address` still holds `bytes`. `rax` and `rcx` must be spilled.
    pub fn check_unchanged(
        &mut self,
        routines: &SharedRoutines,
        address: RunAddress,
        bytes: &[u8],
        exit: u32,
    ) {
        debug_assert!(bytes.len() as u64 <= MAX_CHECKED_BYTES);
        let (width, instruction) = match bytes.len() {
            8.. => (8, x86!("crc32 rcx, qword ptr [rax + 1]")),
            4.. => (4, x86!("crc32 ecx, dword ptr [rax + 1]")),
            2.. => (2, x86!("crc32 ecx, word ptr [rax + 1]")),
            _ => (1, x86!("crc32 ecx, byte ptr [rax + 1]")),
        };
        // Generated code counts on its faults being at its own addresses, so it must not stay in the cache without
        // whycpu. Starting the sum from the death flag makes the check fail then.
        self.load_constant(Gpr::RAX, address.0).load_death_flag();
        let mut sum = 0;
        // The last piece overlaps the one before, so that nothing past the block is read.
        for start in (0..bytes.len()).step_by(width).map(|start| start.min(bytes.len() - width)) {
            self.put(instruction).ending_in([start as u8]);
            sum = crc32c(sum, &bytes[start..start + width]);
        }
        let same = self.put(x86!("lea ecx, [rcx + 0x1000]")).with(sum.wrapping_neg()).jump_if_rcx_is_zero();
        self.take_exit(exit, routines.numbered_exit_after_spill);
        self.bind(same);
    }
}

/// What the `crc32` instruction makes of `sum` and `bytes`.
fn crc32c(sum: u32, bytes: &[u8]) -> u32 {
    const REVERSED_POLYNOMIAL: u32 = 0x82f6_3b78;
    const TABLE: [u32; 256] = {
        let (mut table, mut step) = ([0; 256], 0);
        while step < 256 * 8 {
            let value = if step % 8 == 0 { step as u32 / 8 } else { table[step / 8] };
            table[step / 8] = (value >> 1) ^ ((value & 1) * REVERSED_POLYNOMIAL);
            step += 1;
        }
        table
    };
    bytes.iter().fold(sum, |sum, &byte| (sum >> 8) ^ TABLE[usize::from(sum as u8 ^ byte)])
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_checksum_has_the_check_value_of_crc32c() {
        assert_eq!(!super::crc32c(!0, b"123456789"), 0xe306_9283);
    }
}
