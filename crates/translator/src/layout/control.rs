//! The control page, which all threads of a target share with the service thread. These are offsets in it.

use super::scripts::{SCRIPT_FUNCTIONS, SCRIPT_FUNCTIONS_BYTES};

/// Non-zero while the service thread sleeps.
pub const SERVICE_ASLEEP: usize = 0;
/// How often a waiting thread looks for its answer before it sleeps.
pub const SPINS: usize = 64;
/// Zero where a sandbox forbids `futex`.
pub const MAY_SLEEP: usize = 68;
/// Zero where `rdtsc` may be a fault.
pub const HAS_CLOCK: usize = 72;
/// The CPU of the last thread to ring its doorbell.
pub const LAST_EXIT_CPU: usize = 128;
/// A byte for each thread area, set when its thread has work for the service.
pub const DOORBELLS: usize = 136;
/// The size of the page, with the table of script functions that follows it.
pub const CONTROL_BYTES: usize = SCRIPT_FUNCTIONS + SCRIPT_FUNCTIONS_BYTES;
/// How many doorbells there is room for.
pub const MAX_THREADS: usize = 1 << 15;
