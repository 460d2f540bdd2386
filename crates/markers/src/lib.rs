//! What a Rust program can tell whycpu. It has no dependencies, and works without whycpu.
#![no_std]

mod gauge;

pub use gauge::Gauge;
