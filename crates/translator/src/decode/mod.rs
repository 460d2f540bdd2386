//! Finds a function's basic blocks, and decides how each instruction gets into the cache.

mod discover;
mod flags;
mod graph;
mod idioms;
mod reader;
mod relocate;
mod repeat;
mod source;

pub use discover::{MAX_CHECKED_BYTES, SearchLimits};
pub use graph::{BasicBlock, DecodedInstruction, FlowGraph, Successor, Terminator, Treatment};
pub use idioms::{FiberSwitchDetector, SwitchEnd};
#[cfg(test)]
pub use relocate::Rewriter;
pub use repeat::RepOperands;
pub use source::{CodeKind, CodeSource, EmulationId, FunctionFacts, FunctionKey, InstructionClass};
