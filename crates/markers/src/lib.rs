//! What a Rust program can tell whycpu. It has no dependencies, and works without whycpu.
#![no_std]

mod counting;
mod gauge;

pub use counting::{Region, off, on, region};
pub use gauge::Gauge;
