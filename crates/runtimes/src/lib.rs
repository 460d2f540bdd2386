//! Language runtimes: their functions and lines among the native frames of a live, unmodified process.
//!
//! The caller unwinds and names a native stack. When [`language_of_interpreter`] knows one of its functions or
//! [`language_of_image`] one of its files, or it has generated code and [`language_of_library`] knows a mapped file, the
//! caller attaches that [`Language`]'s [`Runtime`], giving it a [`Target`] to read. From then on the runtime unwinds the
//! frames of the code that it has generated, and rewrites each [`NativeStack`] of the process as [`MixedFrame`]s.
//!
//! The crate makes no system call. It only reads the target, and trusts nothing there: an object that fails its
//! checks has no name.
//!
//! To add a runtime, implement [`Runtime`] in a folder of its own, and list its [`Language`] in `languages.rs`.

mod code_ranges;
mod coreclr;
mod cpython;
mod flow;
mod hotspot;
mod interpreter;
mod language;
mod languages;
mod pages;
mod php;
mod pushes;
mod registers;
mod ruby;
mod runtime;
mod thread_ids;
mod v8;
mod vm_stack;

pub use cpython::{FrameLayout, Interpreter, RunningFunction};
pub use language::{Attach, Language};
pub use languages::{
    LANGUAGES, language_of_image, language_of_interpreter, language_of_library, language_of_name,
    language_under_cut,
};
pub use runtime::{
    GlobalLock, MixedFrame, NativeStack, Runtime, ScriptFunction, ScriptLock, Target, Unsupported,
};
pub use v8::{CompiledScripts, EntryRegisters};
