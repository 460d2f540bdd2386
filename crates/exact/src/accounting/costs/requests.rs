//! Requests to the heap allocator, as costs.

use super::{Amounts, CostEvent};
use whycpu_address::LinkAddress;

/// A request is counted at its allocator's first instruction. This stands for that until the profile is put together.
pub const ALLOCATOR_ENTRY: LinkAddress = LinkAddress(0);

/// Some requests, and the bytes that they ask for.
#[derive(Clone, Copy, Debug)]
pub struct Requests {
    pub count: u64,
    pub bytes: u64,
}

impl Requests {
    pub fn events(self) -> [CostEvent; 2] {
        [CostEvent::Allocations(self.count), CostEvent::AllocatedBytes(self.bytes)]
    }

    pub fn add_to(self, amounts: &mut Amounts) {
        self.events().map(CostEvent::cost).into_iter().for_each(|(kind, amount)| amounts.add(kind, amount));
    }
}
