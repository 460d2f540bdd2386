//! The stubs through which a module calls the functions of others.

use super::Image;
use crate::elf::{Section, string_at, u32_at, u64_at};
use std::ops::Range;
use whycpu_address::LinkAddress;

const PLT_SECTIONS: [&[u8]; 5] = [b".plt", b".plt.got", b".plt.sec", b".plt.bnd", b".iplt"];

impl Image {
    /// Whether `address` lies in a stub of the procedure linkage table.
    pub fn is_plt(&self, address: LinkAddress) -> bool {
        self.plt_section(address).is_some()
    }

    fn plt_section(&self, address: LinkAddress) -> Option<&Section> {
        let mut sections = self.elf().layout.sections.iter();
        sections
            .find(|section| section.addresses.contains(&address) && PLT_SECTIONS.contains(&&*section.name))
    }

    pub(crate) fn plt_stub(&self, address: LinkAddress) -> Option<Range<LinkAddress>> {
        let Section { addresses, entry_size, .. } = self.plt_section(address)?;
        let size = if *entry_size == 8 && !self.elf().layout.is_aarch64 { 8 } else { 16 };
        let start = address - (address - addresses.start) % size;
        Some(start..start.saturating_add(size).min(addresses.end))
    }

    /// The raw name of the function that the stub at `address` jumps to.
    pub(super) fn plt_import(&self, address: LinkAddress) -> Option<&[u8]> {
        let elf = self.elf();
        let slot = self.plt_slot(address).filter(|_| elf.layout.is_64)?;
        let relocation = [".rela.plt", ".rela.dyn"]
            .into_iter()
            .filter_map(|name| elf.section(name))
            .flat_map(|section| elf.read(&section.file).as_chunks::<24>().0)
            .find(|relocation| u64_at(*relocation, 0) == Some(slot.0))?;
        // A slot that a resolver of this module fills has that resolver's address in place of a symbol.
        if u32_at(relocation, 12)? == 0 {
            let resolver = LinkAddress(u64_at(relocation, 16)?);
            return self.symbol_tables().find_map(|table| Some(table.name(table.best_at(resolver)?)));
        }
        let symbols = elf.section(".dynsym")?;
        let name = u32_at(elf.read(&symbols.file), 24 * u32_at(relocation, 12)? as usize)?;
        let strings = elf.read(&elf.layout.sections.get(symbols.link)?.file);
        string_at(strings, name as usize).filter(|name| !name.is_empty())
    }

    /// The address of the pointer that the stub jumps through.
    fn plt_slot(&self, address: LinkAddress) -> Option<LinkAddress> {
        let stub = self.plt_stub(address)?;
        let code = self.bytes_at(stub.start)?.get(..(stub.end - stub.start) as usize)?;
        if self.elf().layout.is_aarch64 {
            // adrp x16, page; ldr x17, [x16, offset]
            let (adrp, load) = (u32_at(code, 0)?, u32_at(code, 4)?);
            let pages = ((adrp << 8) as i32 >> 13 << 2) | (adrp >> 29 & 3) as i32;
            let page = (stub.start.0 & !0xfff).wrapping_add_signed(i64::from(pages) << 12);
            return (adrp & 0x9f00_001f == 0x9000_0010)
                .then(|| LinkAddress(page | u64::from(load >> 10 & 0x1ff) << 3));
        }
        // jmp [rip + distance]
        let jump = code.windows(2).position(|opcode| opcode == [0xff, 0x25])?;
        Some(stub.start + jump as u64 + 6 + u32_at(code, jump + 2)? as i32 as u64)
    }
}
