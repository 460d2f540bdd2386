//! Turns recordings made elsewhere into profiles: Intel PT traces, and perf's samples.
//!
//! [`decode`] opens traces, finds the code that they ran, has `whycpu_pt` follow them, and keeps a call
//! stack for each thread. [`perf`] reads perf.data files of either kind.

mod calls;
mod code;
mod input;
mod ips;
mod packets;
pub mod perf;
mod run;

pub use calls::ListingDetails;
pub use code::{ElfSpec, RawSpec, Search, parse_range};
pub use input::{Contents, Request};
pub use run::{View, decode};
