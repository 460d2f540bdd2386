//! Names and readable forms of packets.

use super::{Ip, Packet};
use std::fmt::{self, Display, Formatter};

impl Packet {
    /// The name of every kind of packet, in the order of [`Self::kind`].
    pub const NAMES: [&str; 31] = [
        "pad",
        "psb",
        "psbend",
        "tnt",
        "tip",
        "tip_pge",
        "tip_pgd",
        "fup",
        "mode_exec",
        "mode_tsx",
        "pip",
        "vmcs",
        "tsc",
        "tma",
        "mtc",
        "cyc",
        "cbr",
        "ovf",
        "stop",
        "mnt",
        "ptw",
        "exstop",
        "mwait",
        "pwre",
        "pwrx",
        "bbp",
        "bip",
        "bep",
        "cfe",
        "evd",
        "trig",
    ];

    /// The place of this packet's name in [`Self::NAMES`].
    pub fn kind(&self) -> usize {
        match self {
            Self::Pad => 0,
            Self::Psb => 1,
            Self::PsbEnd => 2,
            Self::Tnt(_) => 3,
            Self::Tip(_) => 4,
            Self::TipPge(_) => 5,
            Self::TipPgd(_) => 6,
            Self::Fup(_) => 7,
            Self::ModeExec { .. } => 8,
            Self::ModeTsx { .. } => 9,
            Self::Pip { .. } => 10,
            Self::Vmcs(_) => 11,
            Self::Tsc(_) => 12,
            Self::Tma { .. } => 13,
            Self::Mtc(_) => 14,
            Self::Cyc(_) => 15,
            Self::Cbr(_) => 16,
            Self::Ovf => 17,
            Self::Stop => 18,
            Self::Mnt(_) => 19,
            Self::Ptw { .. } => 20,
            Self::ExStop { .. } => 21,
            Self::Mwait { .. } => 22,
            Self::Pwre { .. } => 23,
            Self::Pwrx { .. } => 24,
            Self::Bbp { .. } => 25,
            Self::Bip { .. } => 26,
            Self::Bep { .. } => 27,
            Self::Cfe { .. } => 28,
            Self::Evd { .. } => 29,
            Self::Trig { .. } => 30,
        }
    }

    /// The address in the packet, if it is of a kind that has one.
    pub fn ip(&self) -> Option<Ip> {
        match *self {
            Self::Tip(ip) | Self::TipPge(ip) | Self::TipPgd(ip) | Self::Fup(ip) => Some(ip),
            _ => None,
        }
    }

    /// Whether the packet announces a `Fup` that only tells where it happened.
    pub fn has_ip(&self) -> bool {
        match *self {
            Self::Ptw { has_ip, .. }
            | Self::ExStop { has_ip }
            | Self::Bep { has_ip }
            | Self::Cfe { has_ip, .. }
            | Self::Trig { has_ip, .. } => has_ip,
            _ => false,
        }
    }
}

/// The kinds of `Cfe` packet by number.
const EVENT_NAMES: [&str; 16] = [
    "",
    "interrupt",
    "iret",
    "smi",
    "rsm",
    "sipi",
    "init",
    "vmentry",
    "vmexit",
    "vmexit-interrupt",
    "shutdown",
    "",
    "user-interrupt",
    "uiret",
    "software-interrupt",
    "syscall",
];

/// The name, then the fields. Unchanged bits of an address show as `?`, and a taken branch as `!`.
impl Display for Packet {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let when = |set, word| if set { word } else { "" };
        f.write_str(Self::NAMES[self.kind()])?;
        match *self {
            Self::Pad | Self::Psb | Self::PsbEnd | Self::Ovf | Self::Stop => Ok(()),
            Self::ExStop { .. } | Self::Bep { .. } => Ok(()),
            Self::Tnt(outcomes) => {
                f.write_str(" ")?;
                let mut taken = (0..outcomes.count).rev().map(|index| outcomes.bits >> index & 1 == 1);
                taken.try_for_each(|taken| f.write_str(if taken { "!" } else { "." }))
            }
            Self::Tip(ip) | Self::TipPge(ip) | Self::TipPgd(ip) | Self::Fup(ip) => write!(f, " {ip}"),
            Self::ModeExec { long, default_32, interrupts } => {
                let bits = crate::flow::bitness(long, default_32);
                write!(f, " {bits}-bit{}", when(interrupts, " interrupts-on"))
            }
            Self::ModeTsx { inside, aborted } => {
                write!(f, " {}{}", if inside { "inside" } else { "outside" }, when(aborted, " aborted"))
            }
            Self::Pip { cr3, guest } => write!(f, " {cr3:#x}{}", when(guest, " guest")),
            Self::Vmcs(value) | Self::Tsc(value) | Self::Mnt(value) | Self::Ptw { payload: value, .. } => {
                write!(f, " {value:#x}")
            }
            Self::Tma { crystal, fast } => write!(f, " crystal {crystal:#x} fast {fast:#x}"),
            Self::Mtc(crystal) => write!(f, " {crystal:#x}"),
            Self::Cyc(cycles) => write!(f, " {cycles}"),
            Self::Cbr(ratio) => write!(f, " {ratio}"),
            Self::Mwait { hints, extensions } => write!(f, " hints {hints:#x} extensions {extensions:#x}"),
            Self::Pwre { state, sub_state, hardware } => {
                write!(f, " C{}.{sub_state}{}", sleep_state(state), when(hardware, " by-hardware"))
            }
            Self::Pwrx { last, deepest, reasons } => {
                write!(f, " from C{} deepest C{}", sleep_state(last), sleep_state(deepest))?;
                let names = [(1, " interrupt"), (2, " timer"), (4, " store"), (8, " hardware")];
                names.iter().try_for_each(|&(bit, name)| f.write_str(when(reasons & bit != 0, name)))
            }
            Self::Bbp { kind, .. } => write!(f, " type {kind}"),
            Self::Bip { id: kind, payload, .. } | Self::Evd { kind, payload } => {
                write!(f, " {kind} {payload:#x}")
            }
            Self::Cfe { kind, vector, .. } => match EVENT_NAMES.get(usize::from(kind)) {
                Some(name) if !name.is_empty() => write!(f, " {name} vector {vector}"),
                _ => write!(f, " type {kind} vector {vector}"),
            },
            Self::Trig { triggers, instructions, repeated, .. } => {
                write!(f, " {triggers:#x}{}", when(repeated, " repeated"))?;
                instructions.map_or(Ok(()), |count| write!(f, " after {count} instructions"))
            }
        }
    }
}

/// `mwait` numbers sleep states from C1, and wraps around to C0.
fn sleep_state(encoded: u8) -> u8 {
    encoded.wrapping_add(1) & 15
}

impl Display for Ip {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Suppressed => f.write_str("suppressed"),
            Self::Low16(low) => write!(f, "????????????{low:04x}"),
            Self::Low32(low) => write!(f, "????????{low:08x}"),
            Self::Low48(low) => write!(f, "????{low:012x}"),
            Self::Signed48(low) => write!(f, "{:016x}", super::sign_extend_48(low)),
            Self::Full(address) => write!(f, "{address:016x}"),
        }
    }
}
