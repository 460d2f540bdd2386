//! Bytes to packets.

use super::{Ip, Outcomes, PSB, Packet};
use crate::config::Errata;
use memchr::memmem;

/// Why bytes are no packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Malformed {
    /// No packet starts like this.
    #[error("unknown packet")]
    Opcode,
    /// A field has a reserved value.
    #[error("packet with a reserved value")]
    Payload,
    /// The trace ends inside the packet.
    #[error("the trace ends inside a packet")]
    Truncated,
}

/// The offset of the first PSB packet at or after `from`.
pub fn find_sync(trace: &[u8], from: usize) -> Option<usize> {
    let found = from + memmem::find(trace.get(from..)?, &PSB)?;
    // The packet before may end in the same two bytes, but the packet after cannot start with them.
    let repeats = trace[found + PSB.len()..].chunks_exact(2).take_while(|pair| *pair == &PSB[..2]).count();
    Some(found + 2 * repeats)
}

/// The offset of the last PSB packet that ends at or before `end`.
pub fn find_sync_before(trace: &[u8], end: usize) -> Option<usize> {
    memmem::rfind(trace.get(..end)?, &PSB)
}

/// Reads packets one after another. After an error it goes on at the next PSB packet.
#[derive(Clone, Debug)]
pub struct Packets<'a> {
    trace: &'a [u8],
    rest: &'a [u8],
    errata: Errata,
    /// Inside a block of processor state, whether its items are wide. They look like short TNT packets.
    block: Option<bool>,
}

impl<'a> Packets<'a> {
    /// Starts at the first PSB packet at or after `from`.
    pub fn new(trace: &'a [u8], from: usize, errata: Errata) -> Self {
        Self::at(trace, find_sync(trace, from).unwrap_or(trace.len()), errata)
    }

    /// Starts at `offset`, where a packet is known to begin.
    pub fn at(trace: &'a [u8], offset: usize, errata: Errata) -> Self {
        Self { trace, rest: trace.get(offset..).unwrap_or_default(), errata, block: None }
    }

    /// The offset of the next packet.
    #[inline]
    pub fn offset(&self) -> usize {
        self.trace.len() - self.rest.len()
    }

    /// Whether the next packet can only be read knowing those before it.
    pub(crate) fn is_in_block(&self) -> bool {
        self.block.is_some()
    }

    /// The next packet, if it is a short TNT packet: most are, so they get a path of their own.
    #[inline]
    pub(crate) fn short_outcomes(&mut self) -> Option<Outcomes> {
        let (&byte, rest) = self.rest.split_first()?;
        (byte & 1 == 0 && byte > 2 && self.block.is_none()).then(|| {
            self.rest = rest;
            Outcomes::below_stop_bit(u64::from(byte >> 1))
        })
    }

    /// The next `N` bytes as a little-endian number.
    #[inline]
    fn take<const N: usize>(&mut self) -> Result<u64, Malformed> {
        let (field, rest) = self.rest.split_first_chunk::<N>().ok_or(Malformed::Truncated)?;
        self.rest = rest;
        let mut bytes = [0; 8];
        bytes[..N].copy_from_slice(field);
        Ok(u64::from_le_bytes(bytes))
    }

    #[inline]
    fn byte(&mut self) -> Result<u8, Malformed> {
        self.take::<1>().map(|byte| byte as u8)
    }

    fn word(&mut self, wide: bool) -> Result<u64, Malformed> {
        if wide { self.take::<8>() } else { self.take::<4>() }
    }

    #[inline(always)]
    fn packet(&mut self) -> Result<Packet, Malformed> {
        let head = self.byte()?;
        if let Some(wide) = self.block {
            match head {
                _ if head & 7 == 4 => {
                    return Ok(Packet::Bip { id: head >> 3, payload: self.word(wide)?, wide });
                }
                0 | 2 | 0x19 | 0x59 => {}
                _ if head & 3 == 3 || head & 0x1f == 0x1d => {}
                _ => self.block = None,
            }
        }
        Ok(match head {
            _ if head & 0x1f == 0x0d => Packet::Tip(self.ip(head)?),
            0 => Packet::Pad,
            2 => self.extended()?,
            _ if head & 1 == 0 => Packet::Tnt(Outcomes::below_stop_bit(u64::from(head >> 1))),
            _ if head & 3 == 3 => self.cycles(head)?,
            _ if head & 0x1f == 0x11 => Packet::TipPge(self.ip(head)?),
            _ if head & 0x1f == 0x01 => Packet::TipPgd(self.ip(head)?),
            _ if head & 0x1f == 0x1d => Packet::Fup(self.ip(head)?),
            0x19 => Packet::Tsc(self.take::<7>()?),
            0x59 => Packet::Mtc(self.byte()?),
            0x99 => mode(self.byte()?)?,
            0xd9 => self.trigger()?,
            _ => return Err(Malformed::Opcode),
        })
    }

    #[inline(always)]
    fn ip(&mut self, head: u8) -> Result<Ip, Malformed> {
        Ok(match head >> 5 {
            0 => Ip::Suppressed,
            1 => Ip::Low16(self.take::<2>()? as u16),
            2 => Ip::Low32(self.take::<4>()? as u32),
            3 => Ip::Signed48(self.take::<6>()?),
            4 => Ip::Low48(self.take::<6>()?),
            6 => Ip::Full(self.take::<8>()?),
            _ => return Err(Malformed::Payload),
        })
    }

    #[inline]
    fn cycles(&mut self, head: u8) -> Result<Packet, Malformed> {
        let (mut cycles, mut more, mut shift) = (u64::from(head >> 3), bit(head, 2), 5);
        if more && self.errata.skd007 && self.rest.starts_with(&[0x02, 0xf3]) {
            self.take::<2>()?;
            return Ok(Packet::Ovf);
        }
        while more {
            let byte = self.byte()?;
            if shift + 7 > u64::BITS {
                return Err(Malformed::Payload);
            }
            cycles |= u64::from(byte >> 1) << shift;
            (more, shift) = (bit(byte, 0), shift + 7);
        }
        Ok(Packet::Cyc(cycles))
    }

    fn trigger(&mut self) -> Result<Packet, Malformed> {
        let (flags, triggers) = (self.byte()?, self.byte()?);
        let instructions = if bit(flags, 6) { Some(self.take::<2>()? as u16) } else { None };
        Ok(Packet::Trig { triggers, instructions, repeated: bit(flags, 5), has_ip: bit(flags, 7) })
    }

    fn extended(&mut self) -> Result<Packet, Malformed> {
        let opcode = self.byte()?;
        let has_ip = bit(opcode, 7);
        if matches!(opcode, 0x82 | 0xa3 | 0xf3 | 0x33 | 0xb3) {
            self.block = None;
        }
        Ok(match opcode {
            0x82 => {
                let rest = self.rest.split_off(..PSB.len() - 2).ok_or(Malformed::Truncated)?;
                (rest == &PSB[2..]).then_some(Packet::Psb).ok_or(Malformed::Payload)?
            }
            0x23 => Packet::PsbEnd,
            0xa3 => match self.take::<6>()? {
                0 | 1 => return Err(Malformed::Payload),
                field => Packet::Tnt(Outcomes::below_stop_bit(field)),
            },
            0x43 => {
                self.take::<6>().map(|field| Packet::Pip { cr3: field >> 1 << 5, guest: field & 1 == 1 })?
            }
            0xc8 => Packet::Vmcs(self.take::<5>()? << 12),
            0x73 => self.alignment()?,
            0x03 => Packet::Cbr(self.take::<2>()? as u8),
            0xf3 => Packet::Ovf,
            0x83 => Packet::Stop,
            0xc3 if self.byte()? == 0x88 => Packet::Mnt(self.take::<8>()?),
            0x12 | 0x32 | 0x92 | 0xb2 => {
                let wide = bit(opcode, 5);
                Packet::Ptw { payload: self.word(wide)?, wide, has_ip }
            }
            0x62 | 0xe2 => Packet::ExStop { has_ip },
            0xc2 => Packet::Mwait { hints: self.take::<4>()? as u32, extensions: self.take::<4>()? as u32 },
            0x22 => {
                let (flags, states) = (self.byte()?, self.byte()?);
                Packet::Pwre { state: states >> 4, sub_state: states & 15, hardware: bit(flags, 7) }
            }
            0xa2 => {
                let states = self.byte()?;
                Packet::Pwrx {
                    last: states >> 4,
                    deepest: states & 15,
                    reasons: self.take::<4>()? as u8 & 15,
                }
            }
            0x63 => {
                let field = self.byte()?;
                let wide = *self.block.insert(!bit(field, 7));
                Packet::Bbp { kind: field & 0x1f, wide }
            }
            0x33 | 0xb3 => Packet::Bep { has_ip },
            0x13 => {
                let field = self.byte()?;
                Packet::Cfe { kind: field & 0x1f, vector: self.byte()?, has_ip: bit(field, 7) }
            }
            0x53 => Packet::Evd { kind: self.byte()? & 0x3f, payload: self.take::<8>()? },
            _ => return Err(Malformed::Opcode),
        })
    }

    fn alignment(&mut self) -> Result<Packet, Malformed> {
        let (crystal, reserved, fast) = (self.take::<2>()? as u16, self.byte()?, self.take::<2>()? as u16);
        if reserved == 0 && fast < 1 << 9 {
            Ok(Packet::Tma { crystal, fast })
        } else if self.errata.skz84 {
            self.byte().map(|_| Packet::Pad)
        } else {
            Err(Malformed::Payload)
        }
    }

    #[cold]
    fn skip_to_sync(&mut self, from: usize) {
        *self = Self::new(self.trace, from, self.errata);
    }
}

fn bit(byte: u8, index: u8) -> bool {
    byte >> index & 1 == 1
}

fn mode(field: u8) -> Result<Packet, Malformed> {
    match field >> 5 {
        0 => {
            Ok(Packet::ModeExec { long: bit(field, 0), default_32: bit(field, 1), interrupts: bit(field, 2) })
        }
        1 => Ok(Packet::ModeTsx { inside: bit(field, 0), aborted: bit(field, 1) }),
        _ => Err(Malformed::Payload),
    }
}

impl Iterator for Packets<'_> {
    /// The offset of a packet, and the packet.
    type Item = (usize, Result<Packet, Malformed>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.rest.is_empty() {
            return None;
        }
        let offset = self.offset();
        let packet = self.packet();
        if packet.is_err() {
            // A packet that was cut short may have swallowed the start of a PSB packet.
            self.skip_to_sync(offset.saturating_sub(PSB.len() - 1));
        }
        Some((offset, packet))
    }
}
