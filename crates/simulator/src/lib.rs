//! A model of one thread's caches and branch predictor. `docs/simulation.md` says what it models, and how truly.
//!
//! The [`Simulator`] takes one fetch, access or branch at a time, and tells which [`Event`]s that caused. For speed it
//! also takes a whole basic block, from a [`BlockTable`] and the addresses that one run of the block has logged. Both
//! ways give the same events. The crate knows no instruction set and no operating system.

mod blocks;
mod cache;
mod dispatch;
mod events;
mod predictor;
mod prefetcher;
mod repeat;
mod run;
mod simulator;

pub use blocks::{Access, Block, BlockTable, Branch, Instruction, MAX_ACCESSES};
pub use dispatch::with_best_instructions;
pub use events::{Event, EventCounts, EventSet};
pub use repeat::Repetition;
pub use run::Cause;
pub use simulator::Simulator;
