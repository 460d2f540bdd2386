//! Names, source lines, disassembly and unwinding for addresses.
//!
//! An [`Image`] is one ELF file, and reads its tables only as they are needed. A [`Catalog`] turns
//! addresses in images into the rows of a profile. An [`Unwinder`] walks a copied stack.
//!
//! The caller opens the files and knows where they are mapped. No file can cause a panic: what is damaged
//! counts as missing. An address without a name gets `module+0xADDRESS`, never its neighbour's name.

mod bounds;
mod call_frames;
mod catalog;
mod debug_file;
pub mod debuginfod;
mod disassembly;
mod elf;
mod flow;
mod go;
mod image;
mod jit;
mod kernel;
mod landing_pads;
mod lines;
mod names;
pub mod remapped;
mod unwind;

pub use catalog::Catalog;
pub use disassembly::{Instruction, disassemble};
pub use image::Image;
pub use jit::{JitNames, Revision};
pub use kernel::KernelNames;
pub use lines::Preparer;
pub use names::demangle;
pub use unwind::{Code, Ending, Frame, Preserved, ReadMemory, Registers, Unwinder, follows_call};

/// Why a file cannot be used as an [`Image`].
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It could not be read.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// It is something else.
    #[error("not a little-endian ELF file")]
    NotElf,
    /// Its headers make no sense.
    #[error("damaged ELF file: {0}")]
    Damaged(#[from] object::Error),
}

/// The value of `text` in `known`, which is made if it is new. Only then is the text copied.
fn intern<T: Copy>(known: &mut rustc_hash::FxHashMap<String, T>, text: &str, make: impl FnOnce() -> T) -> T {
    known.get(text).copied().unwrap_or_else(|| *known.entry(text.to_owned()).or_insert(make()))
}

#[cfg(test)]
mod tests;
