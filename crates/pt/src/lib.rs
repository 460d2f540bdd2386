//! A decoder for Intel Processor Trace, in layers that can each be used alone.
//!
//! - [`packet`] reads and writes single packets.
//! - [`Clock`] turns timing packets into a time stamp.
//! - [`flow`] follows the packets through a program's code and tells which blocks ran.
//! - [`sideband`] reads the files in which simple-pt says what code was where.
//! - [`Encoder`] writes a trace from branch outcomes.
//!
//! The caller supplies the trace and the code as bytes: this crate never touches the operating system.
//! No input makes it panic.

mod clock;
mod config;
mod encoder;
pub mod flow;
pub mod packet;
pub mod sideband;
mod trace;

pub use clock::Clock;
pub use config::{Config, Cpu, Errata, Timing, number};
pub use encoder::Encoder;
pub use trace::{Chunk, Task, Trace};

/// How many return addresses the processor remembers for compressing returns.
const RETURN_STACK_DEPTH: usize = 64;
/// The high half of an MNT packet whose low half is a thread id. Only [`Encoder`] writes these.
const THREAD_MARK: u32 = u32::from_be_bytes(*b"WHYT");
