//! Finds a function's basic blocks, and decides how each instruction gets into the cache.

mod discover;
mod flags;
mod footprint;
mod graph;
mod idioms;
mod reader;
mod relocate;
mod repeat;
mod simulated_blocks;
mod source;
mod timing;

pub use discover::{MAX_CHECKED_BYTES, SearchLimits};
pub(crate) use footprint::Index;
pub use footprint::{Footprint, MemoryOperand};
pub use graph::{BasicBlock, DecodedInstruction, FlowGraph, Successor, Terminator, Treatment};
pub use idioms::{FiberSwitchDetector, SwitchEnd};
#[cfg(test)]
pub use relocate::Rewriter;
pub use repeat::RepOperands;
pub use simulated_blocks::Borrowed;
pub use source::{CodeKind, CodeSource, EmulationId, FunctionFacts, FunctionKey, InstructionClass};
