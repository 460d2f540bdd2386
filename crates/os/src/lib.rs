//! The little that the portable crates need of an operating system, so that they need no `cfg` of their own.
//!
//! Files and the clock are implemented here for each system. A running process is only described here, by
//! [`process::LiveProcess`] and [`process::ReadMemory`]; the crate for each system implements those.

pub mod clock;
pub mod confined;
pub mod file;
pub mod mapped;
pub mod process;
