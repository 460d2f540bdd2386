//! Packets to bytes.

use super::{Ip, Outcomes, PSB, Packet};

impl Packet {
    /// Appends the packet's bytes. Fields are cut to their width; a `Tnt` holds 1 to 47 outcomes.
    #[inline]
    pub fn write(self, out: &mut Vec<u8>) {
        let mut put = |opcode: &[u8], field: u64, width: usize| {
            out.extend_from_slice(opcode);
            out.extend_from_slice(&field.to_le_bytes()[..width]);
        };
        let word = |wide| if wide { 8 } else { 4 };
        match self {
            Self::Pad => put(&[0], 0, 0),
            Self::Psb => put(&PSB, 0, 0),
            Self::PsbEnd => put(&[2, 0x23], 0, 0),
            Self::Tnt(Outcomes { bits, count: count @ ..=6 }) => put(&[], (1 << count | bits) << 1, 1),
            Self::Tnt(Outcomes { bits, count }) => put(&[2, 0xa3], 1 << count | bits, 6),
            Self::Tip(ip) => write_ip(0x0d, ip, out),
            Self::TipPge(ip) => write_ip(0x11, ip, out),
            Self::TipPgd(ip) => write_ip(0x01, ip, out),
            Self::Fup(ip) => write_ip(0x1d, ip, out),
            Self::ModeExec { long, default_32, interrupts } => {
                put(&[0x99, flag(long, 0) | flag(default_32, 1) | flag(interrupts, 2)], 0, 0);
            }
            Self::ModeTsx { inside, aborted } => {
                put(&[0x99, 0x20 | flag(inside, 0) | flag(aborted, 1)], 0, 0)
            }
            Self::Pip { cr3, guest } => put(&[2, 0x43], cr3 >> 5 << 1 | u64::from(guest), 6),
            Self::Vmcs(address) => put(&[2, 0xc8], address >> 12, 5),
            Self::Tsc(ticks) => put(&[0x19], ticks, 7),
            Self::Tma { crystal, fast } => put(&[2, 0x73], u64::from(crystal) | u64::from(fast) << 24, 5),
            Self::Mtc(crystal) => put(&[0x59, crystal], 0, 0),
            Self::Cyc(cycles) => write_cycles(cycles, out),
            Self::Cbr(ratio) => put(&[2, 0x03, ratio, 0], 0, 0),
            Self::Ovf => put(&[2, 0xf3], 0, 0),
            Self::Stop => put(&[2, 0x83], 0, 0),
            Self::Mnt(payload) => put(&[2, 0xc3, 0x88], payload, 8),
            Self::Ptw { payload, wide, has_ip } => {
                put(&[2, 0x12 | flag(wide, 5) | flag(has_ip, 7)], payload, word(wide));
            }
            Self::ExStop { has_ip } => put(&[2, 0x62 | flag(has_ip, 7)], 0, 0),
            Self::Mwait { hints, extensions } => {
                put(&[2, 0xc2], u64::from(hints) | u64::from(extensions) << 32, 8)
            }
            Self::Pwre { state, sub_state, hardware } => {
                put(&[2, 0x22, flag(hardware, 7), state << 4 | sub_state], 0, 0);
            }
            Self::Pwrx { last, deepest, reasons } => put(&[2, 0xa2, last << 4 | deepest], reasons.into(), 4),
            Self::Bbp { kind, wide } => put(&[2, 0x63, kind | flag(!wide, 7)], 0, 0),
            Self::Bip { id, payload, wide } => put(&[id << 3 | 4], payload, word(wide)),
            Self::Bep { has_ip } => put(&[2, 0x33 | flag(has_ip, 7)], 0, 0),
            Self::Cfe { kind, vector, has_ip } => put(&[2, 0x13, kind | flag(has_ip, 7), vector], 0, 0),
            Self::Evd { kind, payload } => put(&[2, 0x53, kind], payload, 8),
            Self::Trig { triggers, instructions, repeated, has_ip } => {
                let flags = flag(repeated, 5) | flag(instructions.is_some(), 6) | flag(has_ip, 7);
                let (count, width) = instructions.map_or((0, 0), |count| (count.into(), 2));
                put(&[0xd9, flags, triggers], count, width);
            }
        }
    }
}

fn flag(set: bool, index: u8) -> u8 {
    u8::from(set) << index
}

#[inline]
fn write_ip(opcode: u8, ip: Ip, out: &mut Vec<u8>) {
    let (form, field, width) = match ip {
        Ip::Suppressed => (0, 0, 0),
        Ip::Low16(low) => (1, low.into(), 2),
        Ip::Low32(low) => (2, low.into(), 4),
        Ip::Signed48(low) => (3, low, 6),
        Ip::Low48(low) => (4, low, 6),
        Ip::Full(address) => (6, address, 8),
    };
    out.push(form << 5 | opcode);
    out.extend_from_slice(&field.to_le_bytes()[..width]);
}

fn write_cycles(cycles: u64, out: &mut Vec<u8>) {
    let mut rest = cycles >> 5;
    out.push((cycles as u8) << 3 | flag(rest != 0, 2) | 3);
    while rest != 0 {
        out.push((rest as u8) << 1 | flag(rest >> 7 != 0, 0));
        rest >>= 7;
    }
}
