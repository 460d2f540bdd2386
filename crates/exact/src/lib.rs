//! Counts exactly which instructions a program runs, and under which callers.
//!
//! [`launch`] and [`attach`] must be called in the guardian process, which becomes the target's tracer. The
//! default engine runs a translated copy of the target's code; the other single-steps it, and is the oracle
//! for the first. Either way the target is let go unharmed. Nothing here prints.

#![cfg_attr(
    not(target_arch = "x86_64"),
    allow(dead_code, unused_imports, reason = "much serves only the translator")
)]

mod accounting;
mod api;
mod cache;
mod code;
mod hooks;
mod instruction;
mod measurement;
mod program;
mod stepper;
mod tracer;

pub use api::{
    AddressRange, Error, Happening, Observer, Obstacle, Options, Path, Stretch, Tracing, Transfer,
    TranslationDump,
};
pub use measurement::{Measurement, attach, launch};
