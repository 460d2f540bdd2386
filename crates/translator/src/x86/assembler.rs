//! Builds machine code from templates, by filling in their last bytes.

use super::template::x86;
use crate::layout::{CacheOffset, Gpr};

/// The 32-bit displacement that ends a jump, a call or a RIP-relative operand, by the offset just after it.
#[derive(Clone, Copy, Debug)]
pub struct Rel32(CacheOffset);

impl Rel32 {
    /// Where its four bytes lie.
    #[inline]
    pub fn offset(self) -> CacheOffset {
        self.0 - 4
    }

    /// The four bytes that make it lead to `target`.
    #[inline]
    pub fn bytes_for(self, target: CacheOffset) -> [u8; 4] {
        target.wrapping_sub(self.0).to_le_bytes()
    }
}

/// The 8-bit displacement that ends a short jump, by the offset just after it.
#[must_use]
pub struct Rel8(CacheOffset);

/// Code under construction.
#[derive(Default)]
pub struct Assembler {
    origin: CacheOffset,
    bytes: Vec<u8>,
}

impl Assembler {
    /// For code that will lie at `origin`.
    pub fn at(origin: CacheOffset) -> Self {
        Self { origin, bytes: Vec::new() }
    }

    /// Drops the bytes, and starts again at `origin`.
    #[inline]
    pub fn restart(&mut self, origin: CacheOffset) {
        self.origin = origin;
        self.bytes.clear();
    }

    #[inline]
    pub fn origin(&self) -> CacheOffset {
        self.origin
    }

    #[inline]
    pub fn here(&self) -> CacheOffset {
        self.origin + self.bytes.len() as CacheOffset
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    #[inline]
    pub fn put(&mut self, template: &[u8]) -> &mut Self {
        self.bytes.extend_from_slice(template);
        self
    }

    /// Fills in the constant that the last instruction ends in.
    #[inline]
    pub fn ending_in<const N: usize>(&mut self, constant: [u8; N]) -> &mut Self {
        self.overwrite(self.here() - N as CacheOffset, constant);
        self
    }

    /// Fills in the 32-bit constant that the last instruction ends in.
    #[inline]
    pub fn with(&mut self, constant: u32) -> &mut Self {
        self.ending_in(constant.to_le_bytes())
    }

    #[inline]
    pub fn overwrite<const N: usize>(&mut self, at: CacheOffset, bytes: [u8; N]) {
        self.bytes[(at - self.origin) as usize..][..N].copy_from_slice(&bytes);
    }

    /// The 32-bit displacement that the last instruction ends in.
    #[inline]
    pub fn rel32(&mut self) -> Rel32 {
        Rel32(self.here())
    }

    /// The 8-bit displacement that the last instruction ends in.
    #[inline]
    pub fn rel8(&mut self) -> Rel8 {
        Rel8(self.here())
    }

    /// Makes the last instruction refer to `target`.
    #[inline]
    pub fn towards(&mut self, target: CacheOffset) -> &mut Self {
        self.aim(Rel32(self.here()), target);
        self
    }

    #[inline]
    pub fn aim(&mut self, jump: Rel32, target: CacheOffset) {
        self.overwrite(jump.offset(), jump.bytes_for(target));
    }

    #[inline]
    pub fn aim_short(&mut self, jump: Rel8, target: CacheOffset) {
        let distance = i8::try_from(target.wrapping_sub(jump.0).cast_signed());
        self.overwrite(jump.0 - 1, distance.expect("sequences are short").to_le_bytes());
    }

    /// Makes `jump` lead here.
    #[inline]
    pub fn bind(&mut self, jump: Rel8) {
        self.aim_short(jump, self.here());
    }

    /// `jmp`, with a 32-bit displacement.
    #[inline]
    pub fn jump(&mut self) -> &mut Self {
        self.put(x86!("{{disp32}} jmp 9f"))
    }

    #[inline]
    pub fn jump_short(&mut self) -> Rel8 {
        self.put(x86!("jmp 9f")).rel8()
    }

    /// `jrcxz`, the one conditional jump that needs no flags.
    #[inline]
    pub fn jump_if_rcx_is_zero(&mut self) -> Rel8 {
        self.put(x86!("jrcxz 9f")).rel8()
    }

    /// Pads with traps. Nothing may fall into them.
    pub fn align(&mut self, bytes: u32) {
        while !self.here().is_multiple_of(bytes) {
            self.put(x86!("int3"));
        }
    }

    /// Pads so that the displacement of the next instruction, which is `length` bytes long, lies in one aligned
    /// word. It can then be changed under a running thread.
    #[inline]
    pub fn align_patchable(&mut self, length: u32) -> &mut Self {
        match (self.here() + length) % 8 {
            1 => self.put(x86!("nop dword ptr [rax]")),
            2 => self.put(x86!(".byte 0x66", "nop")),
            3 => self.put(x86!("nop")),
            _ => self,
        }
    }

    /// `mov to, from`
    pub fn copy(&mut self, Gpr(to): Gpr, Gpr(from): Gpr) -> &mut Self {
        self.put(&[0x48 | from >> 3 << 2 | to >> 3, 0x89, 0xc0 | (from & 7) << 3 | to & 7])
    }

    /// `mov register, value`, in the shortest form that fits.
    #[inline]
    pub fn load_constant(&mut self, Gpr(register): Gpr, value: u64) -> &mut Self {
        let (extension, opcode) = (register >> 3, 0xb8 | register & 7);
        match u32::try_from(value) {
            Ok(value) if extension == 0 => self.put(&[opcode]).put(&value.to_le_bytes()),
            Ok(value) => self.put(&[0x41, opcode]).put(&value.to_le_bytes()),
            Err(_) => self.put(&[0x48 | extension, opcode]).put(&value.to_le_bytes()),
        }
    }
}
