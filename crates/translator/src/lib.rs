//! A dynamic binary translator for x86-64: a function's bytes go in, and out come a copy that counts itself and
//! the tables that explain the copy. `docs/translator.md` has a worked example and defines the terms.
//!
//! The crate never touches the operating system. Its caller, the code cache,
//!
//! - gives it the program's bytes, as a [`CodeSource`], and says what to measure, as an [`Instrumentation`];
//! - copies the output of its [`Translator`] into memory that is mapped as [`layout`] says;
//! - links fragments to each other, and acts on each [`ExitReason`] with which a thread leaves them.
//!
//! Each folder uses only those before it:
//!
//! | folder | job |
//! | --- | --- |
//! | `layout` | where everything lies in the memory that is shared with the target |
//! | `x86` | the assembler |
//! | `decode` | finds a function's basic blocks, and rewrites the instructions that cannot be copied |
//! | `plan` | orders the blocks, and chooses the edges that get a counter |
//! | `tables` | what is remembered of emitted code |
//! | `sequences` | the short runs of instructions that are added to the program's own |
//! | `routines` | the longer ones, which all fragments share |
//! | `emit` | puts a fragment and its entry stubs together |
//! | `inspect` | reads emitted code: the emulator for state recovery, and listings |

#![cfg(target_arch = "x86_64")]

mod decode;
mod emit;
mod inspect;
pub mod layout;
mod optimize;
mod plan;
mod routines;
mod sequences;
mod tables;
#[cfg(test)]
mod tests;
mod translator;
mod x86;

pub use decode::{
    CodeKind, CodeSource, EmulationId, FiberSwitchDetector, Footprint, FunctionFacts, FunctionKey,
    InstructionClass, MemoryOperand, RepOperands, SwitchEnd,
};
pub use emit::{DirectExit, EmittedEntry, EntryKind, EntryProbe, EntryRoute, EntryStub, PltBypass};
pub use inspect::{CpuState, EmulationError, StopPoint, Surroundings, emulate};
pub use layout::{
    CacheOffset, Gpr, Instrumentation, InterpreterLayout, Measure, RegisterSet, SharedRoutines, SyscallHook,
};
pub use optimize::{FunctionHistory, Optimized};
pub use plan::LeafPath;
pub use sequences::RequestedSize;
pub use tables::{
    CallValues, CodeTables, CountSource, EntryPoint, EventSite, ExitReason, Fragment, FragmentBlock,
    FragmentId, LinkId, NativePosition, Point, RangeKind, Repeated, ResultKind, SiteEvent, SiteId, Tier,
    TransferKind, WordSource,
};
pub use translator::{Translation, Translator};
pub use x86::Rel32;
