//! A decoder for Intel Processor Trace, in layers that can each be used alone.
//!
//! - [`packet`] reads and writes single packets.
//! - [`Clock`] turns timing packets into a time stamp.
//! - [`flow`] follows the packets through a program's code and tells which blocks ran.
//! - [`sideband`] and [`perf`] read the files in which simple-pt and perf say what code was where.
//! - [`Encoder`] writes a trace from branch outcomes.
//!
//! The caller supplies the trace and the code as bytes: this crate never touches the operating system.
//! No input makes it panic.

mod clock;
mod config;
mod encoder;
pub mod flow;
pub mod packet;
pub mod perf;
pub mod sideband;

pub use clock::Clock;
pub use config::{Config, Cpu, Errata, Timing};
pub use encoder::Encoder;

/// How many return addresses the processor remembers for compressing returns.
const RETURN_STACK_DEPTH: usize = 64;
