//! Turns recordings made elsewhere into profiles: Intel PT traces, and perf's samples.
//!
//! [`decode`] opens traces, finds the code that they ran, has `whycpu_pt` follow them, and keeps a call
//! stack for each thread. [`sampled_profile`] reads the samples in a perf.data file.
//!
//! The folders depend one way: `calls` on `input`, `input` and `samples` on `perf`, and all of them on `code`.

mod calls;
mod code;
mod input;
mod ips;
mod packets;
mod perf;
mod run;
mod samples;

pub use calls::ListingDetails;
pub use code::{ElfSpec, RawSpec, Search, parse_range};
pub use input::{Contents, Request};
pub use perf::is_perf_data;
pub use run::{View, decode};
pub use samples::sampled_profile;
