//! Where the functions of an image begin and end.

use super::Image;
use gimli::{CfaRule, RegisterRule};
use std::ops::Range;
use whycpu_address::LinkAddress;

impl Image {
    /// The bounds of the function, split-off part or PLT stub that holds `address`.
    ///
    /// This reads no name, and looks for a debug file only if nothing in the image covers the address.
    pub fn function_at(&self, address: LinkAddress) -> Option<Range<LinkAddress>> {
        (self.full_symbols().and_then(|table| table.bounds(address)))
            .or_else(|| self.plt_stub(address))
            .or_else(|| Some(self.go()?.function_at(address)?.addresses))
            .or_else(|| self.eh_frame()?.bounds(address))
            .or_else(|| self.exported_symbols()?.bounds(address))
            .or_else(|| self.separate_bounds(address))
    }

    /// Whether a function starts at `address`. A split-off part such as `foo.cold` is no function.
    pub fn is_entry(&self, address: LinkAddress) -> bool {
        if self.function_at(address).is_none_or(|function| function.start != address) {
            return false;
        }
        match self.full_symbols().and_then(|table| self.is_fragment(table, address)) {
            Some(is_fragment) => !is_fragment,
            None => self.is_plt(address) || !self.has_frame_at(address),
        }
    }

    /// Whether the code at `address` is said to run in a frame that a prologue has set up.
    fn has_frame_at(&self, address: LinkAddress) -> bool {
        let Some(row) = self.eh_frame().and_then(|frames| frames.row(address)) else { return false };
        let layout = &self.elf().layout;
        let (register, offset, return_address) = match (layout.is_aarch64, layout.is_64) {
            (true, _) => (gimli::AArch64::SP, 0, gimli::AArch64::X30),
            (false, true) => (gimli::X86_64::RSP, 8, gimli::X86_64::RA),
            (false, false) => (gimli::X86::ESP, 4, gimli::X86::RA),
        };
        if row.register(return_address) == Some(RegisterRule::Undefined) {
            return false;
        }
        let pushed = match *row.cfa() {
            CfaRule::RegisterAndOffset { register: base, offset: size } if base == register => {
                size.wrapping_sub(offset)
            }
            _ => return true,
        };
        // A stub may push arguments and jump, as a PLT does to a lazy resolver. Unlike a prologue, that saves no
        // register, and leaves the stack aligned as it is at an entry.
        let are_arguments = pushed % 16 == 0 && row.registers().all(|(saved, _)| *saved == return_address);
        pushed != 0 && !are_arguments
    }
}
