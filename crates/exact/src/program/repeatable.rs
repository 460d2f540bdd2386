//! What `--repeatable` fixes: random bytes, the stack's address, and the features of the CPU.

use crate::program::Program;
use whycpu_linux::process::Memory;

/// The stack starts at a multiple of this. The kernel maps twice as much below the arguments.
const STACK_ALIGNMENT: u64 = 64 << 10;
const AT_RANDOM_BYTES: u64 = 16;

/// The same bytes in every run, by SplitMix64.
#[derive(Clone, Debug, Default)]
pub struct Randomness(u64);

impl Randomness {
    /// Replaces the `length` random bytes that the kernel put at `address`.
    pub fn overwrite(&mut self, memory: &Memory, address: u64, length: u64) {
        let mut page = [0; 4096];
        for done in (0..length).step_by(page.len()) {
            let part = &mut page[..(length - done).min(4096) as usize];
            part.chunks_mut(8)
                .for_each(|word| word.copy_from_slice(&self.next().to_le_bytes()[..word.len()]));
            let _ = memory.write(address.wrapping_add(done), part);
        }
    }

    /// A stream for a child, unlike this one and unlike its siblings'.
    pub fn split(&mut self) -> Self {
        Self(self.next())
    }

    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }
}

/// Fixes a program that is about to run its first instruction, and gives its new stack pointer.
///
/// The strings stay where they are. The vectors of arguments, environment and auxiliary values move down.
pub fn fix_start(program: &mut Program, stack_pointer: u64) -> Option<u64> {
    let random = program.code.process.auxiliary_value(libc::AT_RANDOM).ok()??;
    program.randomness.overwrite(&program.code.memory, random, AT_RANDOM_BYTES);
    // The random bytes come right after the vectors.
    let mut vectors = vec![0; random.checked_sub(stack_pointer).filter(|&bytes| bytes < 16 << 20)? as usize];
    program.code.memory.read(stack_pointer, &mut vectors).ok()?;
    let aligned = stack_pointer & !(STACK_ALIGNMENT - 1);
    program.code.memory.write(aligned, &vectors).ok().map(|()| aligned)
}
