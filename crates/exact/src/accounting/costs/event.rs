//! What an instruction may do that costs more than the instruction itself.

use super::CostKind;

/// Work that an instruction count hides. Both engines report it in this form.
#[derive(Clone, Copy, Debug)]
pub enum CostEvent {
    /// A system call, by its number.
    SystemCall(i64),
    /// Iterations of a `rep` instruction. A wrapped number takes back those that were reported and never ran.
    Repeat { iterations: u64, element_bytes: u8 },
    /// Requests to the heap allocator.
    Allocations(u64),
    /// The bytes that requests ask for.
    AllocatedBytes(u64),
}

impl CostEvent {
    /// The cost that it adds to, and how much.
    #[inline]
    pub fn cost(self) -> (CostKind, u64) {
        match self {
            Self::SystemCall(_) => (CostKind::SystemCalls, 1),
            Self::Allocations(count) => (CostKind::Allocations, count),
            Self::AllocatedBytes(bytes) => (CostKind::AllocatedBytes, bytes),
            Self::Repeat { iterations, element_bytes } => {
                (CostKind::RepBytes, iterations.wrapping_mul(element_bytes.into()))
            }
        }
    }
}
