//! Tells the translator what to take from a function's arguments as that is entered.

use crate::code::{Allocator, Arrival};
use whycpu_translator::{EntryKind, EntryProbe, Gpr, RequestedSize};

/// The probe for an entry stub of this `kind`, if it needs one.
pub fn entry_probe(kind: EntryKind<Arrival>) -> Option<EntryProbe> {
    let (EntryKind::Call(arrival) | EntryKind::TailCall(arrival) | EntryKind::TailCallOrNonLocal(arrival)) =
        kind
    else {
        return None;
    };
    let register = |argument: u8| Gpr::ARGUMENTS[usize::from(argument)];
    arrival.request().map(|allocator| {
        EntryProbe::Request(RequestedSize {
            size: register(allocator.size),
            elements: allocator.elements().map(register),
            bits: Allocator::SIZE_BITS,
        })
    })
}
