//! Puts a fragment and its entry stubs together from the program's instructions and the sequences.

mod blocks;
mod entry;
mod instructions;
mod probes;
mod simulation;
mod transfers;

pub use blocks::{DirectExit, EmittedBlocks, FragmentEmitter};
pub use entry::{EmittedEntry, EntryEmitter, EntryKind, EntryProbe, EntryRoute, EntryStub, PltBypass};
