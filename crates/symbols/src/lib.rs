//! Names, source lines, disassembly and unwinding for addresses.
//!
//! An [`Image`] is one ELF file, and reads its tables only as they are needed. A [`Catalog`] turns
//! addresses in images into the rows of a profile. An [`Unwinder`] walks a copied stack.
//!
//! The folders depend one way: `catalog`, `unwind` and `jit` use `image`, which puts together `symbol_table`,
//! `lines`, `debug_files` and `demangle`, which read files through `elf`.
//!
//! The caller opens the files and knows where they are mapped. No file can cause a panic: what is damaged
//! counts as missing. An address without a name gets `module+0xADDRESS`, never its neighbour's name.

mod catalog;
mod debug_files;
mod demangle;
mod disassembly;
mod elf;
mod image;
mod jit;
mod kernel;
mod lines;
mod symbol_table;
mod unwind;

pub use catalog::Catalog;
pub use debug_files::debuginfod;
pub use demangle::demangle;
pub use disassembly::{Instruction, disassemble};
pub use elf::Error;
pub use image::{FunctionSymbol, Image, Preparer, remapped};
pub use jit::{BlobHeader, JitNames, JvmLayout, JvmMethod, RecordedJitNames, Revision, VmStructs};
pub use kernel::KernelNames;
pub use lines::signature::{Parameter, Signature, ValueLocation, ValueType};
pub use unwind::{
    Code, Ending, FrameRole, GeneratedFrame, GeneratedStep, Preserved, ReadLive, Registers, UnwindGenerated,
    Unwinder, UnwoundFrame, follows_call, start_of_call,
};

#[cfg(test)]
mod tests;
