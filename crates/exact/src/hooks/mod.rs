//! The system calls that whycpu has to know of, and what it does about them.

mod after;
mod before;
mod clone;
mod review;

pub use after::*;
pub use before::*;
pub use clone::*;
pub use review::*;
