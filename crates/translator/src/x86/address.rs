//! Encodes the instructions whose memory operand is not known until they are emitted, and so have no template.

use super::Assembler;
use crate::layout::Gpr;

/// `base + index * scale + displacement`
#[derive(Clone, Copy)]
pub struct Address {
    pub base: Option<Gpr>,
    /// With its scale.
    pub index: Option<(Gpr, u8)>,
    pub displacement: i32,
    /// Whether it wraps at 32 bits.
    pub has_32_bits: bool,
}

impl Address {
    #[inline]
    pub fn at(base: Gpr, displacement: i32) -> Self {
        Self { base: Some(base), index: None, displacement, has_32_bits: false }
    }
}

impl Assembler {
    /// `mov [r11 + field], register`
    #[inline]
    pub fn store(&mut self, field: i32, register: Gpr) -> &mut Self {
        self.store_to(Address::at(Gpr::R11, field), register)
    }

    /// `mov register, [r11 + field]`
    #[inline]
    pub fn load(&mut self, register: Gpr, field: i32) -> &mut Self {
        self.with_address(&[0x8b], register, Address::at(Gpr::R11, field))
    }

    /// `movsxd register, dword ptr [r11 + field]`
    pub fn load_signed_half(&mut self, register: Gpr, field: i32) -> &mut Self {
        self.with_address(&[0x63], register, Address::at(Gpr::R11, field))
    }

    /// `mov [address], register`
    #[inline]
    pub fn store_to(&mut self, address: Address, register: Gpr) -> &mut Self {
        self.with_address(&[0x89], register, address)
    }

    /// `movnti [address], register`, which bypasses the caches. Other threads are sure to see it only after a fence.
    pub fn stream_to(&mut self, address: Address, register: Gpr) -> &mut Self {
        self.with_address(&[0x0f, 0xc3], register, address)
    }

    /// `lea register, [address]`
    pub fn load_address(&mut self, register: Gpr, address: Address) -> &mut Self {
        self.with_address(&[0x8d], register, address)
    }

    /// `setcc byte ptr [address]`, with the `condition` that the low four bits of a branch's opcode have.
    pub fn set_if(&mut self, condition: u8, address: Address) -> &mut Self {
        self.with_address(&[0x0f, 0x90 | condition], Gpr::RAX, address)
    }

    /// A 64-bit instruction: its prefixes, `opcode`, ModRM byte, SIB byte if need be, and displacement.
    #[inline]
    fn with_address(&mut self, opcode: &[u8], Gpr(register): Gpr, address: Address) -> &mut Self {
        // In a SIB byte, `rsp` means no index, and `rbp` under mode 0 no base.
        let (Gpr(index), scale) = address.index.unwrap_or((Gpr::RSP, 1));
        let Gpr(base) = address.base.unwrap_or(Gpr::RBP);
        let displacement = address.displacement.to_le_bytes();
        let (mode, displacement) = match (address.base, i8::try_from(address.displacement)) {
            (None, _) => (0, &displacement[..]),
            (Some(_), Ok(_)) => (0x40, &displacement[..1]),
            (Some(_), Err(_)) => (0x80, &displacement[..]),
        };
        if address.has_32_bits {
            self.put(&[0x67]);
        }
        self.put(&[0x48 | register >> 3 << 2 | index >> 3 << 1 | base >> 3]).put(opcode);
        let operands = mode | (register & 7) << 3;
        if address.base.is_some() && address.index.is_none() && base & 7 != Gpr::RSP.0 {
            self.put(&[operands | base & 7]).put(displacement)
        } else {
            self.put(&[operands | 4, (scale.ilog2() as u8) << 6 | (index & 7) << 3 | base & 7])
                .put(displacement)
        }
    }
}
