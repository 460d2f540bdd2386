//! The short runs of instructions that are added to a program's own, each a method of the assembler.
//!
//! Unless its comment says otherwise, a sequence changes no register, no flag and nothing on the program's stack.
//! Many overwrite `rax` and `rcx`, which their callers spill first. The tests hold the disassembly of each.

mod accesses;
mod allocations;
mod check;
mod contexts;
mod counters;
mod exits;
mod log;
mod lookup;
mod scripts;
mod shadow_stack;
mod spill;
mod values;

pub use allocations::RequestedSize;
pub use contexts::NodeMissStub;
pub use log::RecordContents;
pub use lookup::is_pointer_load;
