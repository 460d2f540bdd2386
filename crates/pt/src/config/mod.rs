//! What a decoder must know about the processor that wrote the trace.

mod cpu;

pub use cpu::{Cpu, Errata};

use std::ops::RangeInclusive;

/// The settings of a recording.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Config {
    /// The processor, which tells the errata to work around.
    pub cpu: Option<Cpu>,
    /// The rates of its clocks.
    pub timing: Timing,
    /// The address ranges that tracing was confined to. Only erratum SKL014 needs them.
    pub filters: Vec<RangeInclusive<u64>>,
}

impl Config {
    /// The errata of the configured processor.
    pub fn errata(&self) -> Errata {
        self.cpu.map(Cpu::errata).unwrap_or_default()
    }
}

/// The rates of a processor's clocks. Timing packets that need a missing rate count as lost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timing {
    /// Time-stamp ticks for each crystal tick, as numerator and denominator: EBX and EAX of CPUID leaf 0x15.
    pub crystal_ratio: (u32, u32),
    /// An MTC packet is sent every 2^n crystal ticks.
    pub mtc_period: u8,
    /// The highest core-to-bus ratio without turbo, at which a cycle is one time-stamp tick; 0 if unknown.
    pub nominal_ratio: u8,
}

/// A decimal number, or a hexadecimal one after `0x`.
pub fn number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}
