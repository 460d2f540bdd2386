//! A stopped thread's vector registers, on x86-64.

use super::{Result, Tracee};
use std::arch::x86_64::__cpuid_count;

const NT_X86_XSTATE: usize = 0x202;
/// Enough for every part of the state up to AVX-512's.
const STATE_BYTES: usize = 4096;
/// Where the state has `xmm0`.
const XMM_START: usize = 160;

impl Tracee {
    /// The bytes of the register `zmm` with this `number`. Those that the processor lacks are 0.
    pub fn vector_register(self, number: usize) -> Result<[u8; 64]> {
        let mut state = [0; STATE_BYTES / 8];
        self.transfer(libc::PTRACE_GETREGSET as u32, NT_X86_XSTATE, &mut state)?;
        // Each extension has added a part for the bytes that it added to the registers.
        let start_of = |part| Some(__cpuid_count(0xd, part).ebx as usize).filter(|&start| start > 0);
        let pieces = match number.checked_sub(16) {
            None => vec![(Some(XMM_START), number, 16), (start_of(2), number, 16), (start_of(6), number, 32)],
            Some(number) => vec![(start_of(7), number, 64)],
        };
        let state = state.map(u64::to_le_bytes);
        let held = pieces.into_iter().map_while(|(start, number, bytes)| {
            state.as_flattened().get(start? + number * bytes..)?.get(..bytes)
        });
        let mut register = [0; 64];
        register.iter_mut().zip(held.flatten()).for_each(|(byte, held)| *byte = *held);
        Ok(register)
    }
}
