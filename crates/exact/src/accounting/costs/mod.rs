//! The costs that are counted, and sums of them.
//!
//! To add a cost, add a [`CostKind`] and have the engines report a [`CostEvent`] that has it. Contexts, addresses, call
//! sites, regions and markers treat every kind alike.

mod amounts;
mod counts;
mod event;
mod kinds;
mod requests;

pub use amounts::{Amounts, add, simulated_costs};
pub use counts::{CallSiteTotal, Counts};
pub use event::CostEvent;
pub use kinds::CostKind;
pub use requests::{ALLOCATOR_ENTRY, Requests};
