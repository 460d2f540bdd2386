//! What a frame of V8's code holds.
//!
//! Every whole frame keeps the frame pointer. Below that lies either a marker of its type or, in a frame of JavaScript,
//! the context and the closure. Ignition and Sparkplug go on with the bytecode, the offset in it and the feedback vector.

use super::heap::{Heap, object};
use whycpu_symbols::GeneratedFrame;

/// How far below the frame pointer the slots of a frame lie. Sparkplug in V8 11 has its vector in place of the offset.
pub(super) const CONTEXT_SLOT: u64 = 8;
pub(super) const CLOSURE_SLOT: u64 = 16;
pub(super) const BYTECODE_SLOT: u64 = 32;
pub(super) const OFFSET_SLOT: u64 = 40;
const VECTOR_SLOT: u64 = 48;
/// Where a `FeedbackVector` has its `SharedFunctionInfo`.
const VECTOR_SHARED: u64 = 24;
/// DWARF's number for the register in which a callee gets its closure.
const RDI: u8 = 5;

/// The word that lies so many bytes `below` the frame pointer, if the frame reaches there.
pub(super) fn slot(frame: &GeneratedFrame, below: u64) -> Option<u64> {
    let address = frame.registers.frame_pointer()?.checked_sub(below)?;
    frame.word(Some(address).filter(|&it| it >= frame.registers.stack_pointer().0)?).ok()
}

/// The candidates for the `SharedFunctionInfo` of the function that `frame` runs, unverified.
///
/// A closure may be young, and long gone. A vector is old, but a function gets one only once it is warm.
pub(super) fn functions(heap: &Heap, frame: &GeneratedFrame) -> impl Iterator<Item = u64> {
    let in_closure = heap.layout.function_shared;
    let holders = [
        (slot(frame, CLOSURE_SLOT), in_closure),
        (slot(frame, VECTOR_SLOT), VECTOR_SHARED),
        (slot(frame, OFFSET_SLOT), VECTOR_SHARED),
        (frame.registers.get(RDI), in_closure),
    ];
    holders.into_iter().filter_map(|(word, field)| heap.field(object(word?)?, field))
}
