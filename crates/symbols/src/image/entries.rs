//! Picks functions by their raw names, in one pass that sorts and demangles nothing.

use super::Image;
use crate::elf::{Elf, string_at};
use object::LittleEndian as LE;
use object::elf::{STT_FUNC, Sym64};
use object::read::elf::Sym;
use whycpu_address::LinkAddress;

/// A function in a symbol table.
#[derive(Clone, Copy, Debug)]
pub struct FunctionSymbol<'a> {
    /// Its raw name, without a version.
    pub name: &'a [u8],
    /// Where it starts.
    pub start: LinkAddress,
    /// Whether it may have been private to its compilation unit, whose compiler is free to change its arguments.
    pub is_local: bool,
}

impl Image {
    /// What `pick` makes of the functions of a 64-bit image, by its own symbols. This looks for no debug file.
    pub fn pick_functions<T>(&self, pick: impl FnMut(FunctionSymbol<'_>) -> Option<T>) -> Vec<T> {
        let table = if self.is_stripped() { ".dynsym" } else { ".symtab" };
        let picked = functions(self.elf(), table).into_iter().flatten().filter_map(pick).collect();
        self.elf().release();
        picked
    }

    /// As [`Self::pick_functions`], by the symbols of its debug file.
    pub fn pick_debug_functions<T>(&self, pick: impl FnMut(FunctionSymbol<'_>) -> Option<T>) -> Vec<T> {
        let symbols = self.debug_file().and_then(|file| functions(file, ".symtab"));
        symbols.into_iter().flatten().filter_map(pick).collect()
    }

    /// Whether it names only the functions that it exports.
    pub fn is_stripped(&self) -> bool {
        self.elf().section(".symtab").is_none()
    }

    /// The contents of the section called `name`, as they lie in the file.
    pub fn section_bytes(&self, name: &str) -> Option<&[u8]> {
        Some(self.elf().read(&self.elf().section(name)?.file))
    }
}

fn functions<'a>(elf: &'a Elf, table: &str) -> Option<impl Iterator<Item = FunctionSymbol<'a>>> {
    let section = elf.section(table).filter(|_| elf.layout.is_64)?;
    let (bytes, strings) = (elf.read(&section.file), elf.read(&elf.layout.sections.get(section.link)?.file));
    let (entries, _) =
        object::pod::slice_from_bytes::<Sym64<LE>>(bytes, bytes.len() / size_of::<Sym64<LE>>()).ok()?;
    let defined = entries.iter().filter(|entry| entry.st_type() == STT_FUNC && !entry.is_undefined(LE));
    Some(defined.filter_map(move |entry| {
        let name = string_at(strings, entry.st_name(LE) as usize)?;
        Some(FunctionSymbol {
            name: memchr::memchr(b'@', name).map_or(name, |version| &name[..version]),
            start: LinkAddress(entry.st_value(LE)),
            is_local: entry.is_local() && entry.st_visibility() == object::elf::STV_DEFAULT,
        })
    }))
}
