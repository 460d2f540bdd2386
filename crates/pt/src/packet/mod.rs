//! The packets of a trace, as the chapter "Intel Processor Trace" of Intel's manual defines them.

mod read;
#[cfg(test)]
mod tests;
mod text;
mod write;

pub use read::{Malformed, Packets, find_sync, find_sync_before};

/// The packet that a decoder can find from any place in a trace.
pub const PSB: [u8; 16] = *b"\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82";

/// One packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Packet {
    /// Filler.
    Pad,
    /// A synchronisation point. The packets up to `PsbEnd` state where the processor is.
    Psb,
    /// The end of that statement.
    PsbEnd,
    /// The outcomes of conditional branches and compressed returns.
    Tnt(Outcomes),
    /// The target of an indirect or far branch.
    Tip(Ip),
    /// Tracing starts here.
    TipPge(Ip),
    /// Tracing stops.
    TipPgd(Ip),
    /// The address that an interrupt or another packet belongs to.
    Fup(Ip),
    /// The L and D bits of the code segment, and the interrupt flag.
    ModeExec { long: bool, default_32: bool, interrupts: bool },
    /// Whether a transaction is running, and whether one was aborted.
    ModeTsx { inside: bool, aborted: bool },
    /// A new address space, and whether a guest is running.
    Pip { cr3: u64, guest: bool },
    /// The address of the current virtual machine's control structure.
    Vmcs(u64),
    /// The low 56 bits of the time-stamp counter.
    Tsc(u64),
    /// The crystal clock at the preceding `Tsc`, and the time-stamp ticks since it last ticked.
    Tma { crystal: u16, fast: u16 },
    /// Eight bits of the crystal clock.
    Mtc(u8),
    /// Core cycles since the previous `Cyc`.
    Cyc(u64),
    /// The ratio of the core's frequency to the bus's.
    Cbr(u8),
    /// Packets were lost inside the processor.
    Ovf,
    /// Tracing was switched off by a stop range.
    Stop,
    /// Model-specific data.
    Mnt(u64),
    /// The operand of a `ptwrite`, of 8 bytes if `wide` and else 4. A `Fup` follows if `has_ip`.
    Ptw { payload: u64, wide: bool, has_ip: bool },
    /// Execution stopped. A `Fup` follows if `has_ip`.
    ExStop { has_ip: bool },
    /// The operands of an `mwait` that led to sleep.
    Mwait { hints: u32, extensions: u32 },
    /// Entry into a sleep state, in `mwait`'s encoding, and whether the hardware chose it.
    Pwre { state: u8, sub_state: u8, hardware: bool },
    /// Wake-up: the last and the deepest sleep state, and a bit set of reasons.
    Pwrx { last: u8, deepest: u8, reasons: u8 },
    /// The start of a block of processor state, with items of 8 bytes if `wide` and else 4.
    Bbp { kind: u8, wide: bool },
    /// One item of such a block.
    Bip { id: u8, payload: u64, wide: bool },
    /// The end of the block. A `Fup` follows if `has_ip`.
    Bep { has_ip: bool },
    /// An interrupt, VM exit or the like, with its vector. A `Fup` of its own follows if `has_ip`.
    Cfe { kind: u8, vector: u8, has_ip: bool },
    /// Data for the next `Cfe`.
    Evd { kind: u8, payload: u64 },
    /// Triggers fired, maybe several times, so many instructions after the last anchor.
    Trig { triggers: u8, instructions: Option<u16>, repeated: bool, has_ip: bool },
}

/// Up to 63 branch outcomes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outcomes {
    /// A 1 for each branch taken. The latest is bit 0.
    pub bits: u64,
    /// How many there are.
    pub count: u8,
}

impl Outcomes {
    /// The outcomes below the highest set bit of `field`, which must not be 0.
    #[inline]
    pub(crate) fn below_stop_bit(field: u64) -> Self {
        let count = field.ilog2();
        Self { bits: field ^ (1 << count), count: count as u8 }
    }
}

/// An address, compressed against the previous one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ip {
    /// The address is not told.
    Suppressed,
    /// The low 16 bits changed.
    Low16(u16),
    /// The low 32 bits changed.
    Low32(u32),
    /// The low 48 bits changed.
    Low48(u64),
    /// The address is these 48 bits, sign-extended.
    Signed48(u64),
    /// The whole address.
    Full(u64),
}

impl Ip {
    /// The address, which also replaces `last`. A `Psb` resets `last` to 0.
    #[inline]
    pub fn expand(self, last: &mut u64) -> Option<u64> {
        *last = match self {
            Self::Suppressed => return None,
            Self::Low16(low) => *last & !0xffff | u64::from(low),
            Self::Low32(low) => *last & !0xffff_ffff | u64::from(low),
            Self::Low48(low) => *last & !LOW_48 | low,
            Self::Signed48(low) => sign_extend_48(low),
            Self::Full(address) => address,
        };
        Some(*last)
    }

    /// The shortest form of `address`, which also replaces `last`.
    #[inline]
    pub fn compress(address: u64, last: &mut u64) -> Self {
        match address ^ std::mem::replace(last, address) {
            ..0x1_0000 => Self::Low16(address as u16),
            0x1_0000..0x1_0000_0000 => Self::Low32(address as u32),
            _ if sign_extend_48(address) == address => Self::Signed48(address & LOW_48),
            _ => Self::Full(address),
        }
    }
}

const LOW_48: u64 = (1 << 48) - 1;

fn sign_extend_48(low: u64) -> u64 {
    ((low << 16) as i64 >> 16) as u64
}
