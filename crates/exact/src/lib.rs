//! Counts exactly which instructions a program runs, and under which callers.
//!
//! [`launch`] and [`attach`] must be called in the guardian process, which becomes the target's tracer. The
//! default engine runs a translated copy of the target's code; the other single-steps it, and is the oracle
//! for the first. Either way the target is let go unharmed. Nothing here prints.
//!
//! Each folder uses only those below it:
//!
//! | folder | job |
//! | --- | --- |
//! | `tracer` | the ptrace loop: follows threads and processes, hands each to an engine, and lets them go |
//! | `cache`, `stepper` | the two engines, which run a thread and report what it does |
//! | `hooks` | the system calls that change code, or keep a process from being counted |
//! | `program` | one address space with its threads, and what both engines do for it |
//! | `accounting` | contexts, call sites, costs, markers and traces, and the profile that is made of them |
//! | `instruction` | tells instructions apart, for each architecture |
//! | `code` | which function lies at an address, and whether it can change |
//! | `api` | options, errors and observers |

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
    AddressRange, Error, InstructionRun, Observer, Obstacle, Options, PathObserver, RunEvent, Tool, Tracing,
    Transfer, TranslationDump, Valgrind,
};
pub use measurement::{Measurement, attach, launch};

/// The costs that a count has, the default first.
pub fn cost_table(simulation: Option<whycpu_profile::Simulation>) -> whycpu_profile::CostTable {
    accounting::costs::CostKind::table(simulation)
}
