//! One ELF symbol table, sorted by address.

mod labels;
pub(crate) mod parts;

use crate::elf::CallFrames;
use crate::elf::{Elf, string_at};
use object::LittleEndian as LE;
use object::elf::{self, Sym32, Sym64};
use object::read::elf::Sym;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use whycpu_address::LinkAddress;

/// Ten times as many as a browser has.
const MAX_SYMBOLS: usize = 16 << 20;

/// The functions of `.symtab` or `.dynsym`. Names are not read until they are asked for.
pub(crate) struct SymbolTable {
    elf: Arc<Elf>,
    entries: Range<u64>,
    strings: Range<u64>,
    /// Sorted by start. Aliases lie together, and share the longest of their ends.
    symbols: Vec<Symbol>,
    /// From the start of each split-off part to that of its function.
    parents: OnceLock<FxHashMap<LinkAddress, LinkAddress>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Symbol {
    pub start: LinkAddress,
    pub end: LinkAddress,
    name: u32,
    /// For a local symbol, the number of its source file.
    pub local_to: Option<u16>,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Function,
    /// Code that picks an implementation of the function whose name it bears.
    Resolver,
    /// An assembler's label with no type.
    Label,
}

impl SymbolTable {
    /// Reads the table in the section `name` of `elf`. `code` is the file that holds the instructions.
    pub fn read(elf: &Arc<Elf>, name: &str, code: &Elf, frames: Option<&CallFrames>) -> Option<Self> {
        let section = elf.section(name)?;
        let mut table = Self {
            elf: elf.clone(),
            entries: section.file.clone(),
            strings: elf.layout.sections.get(section.link)?.file.clone(),
            symbols: Vec::new(),
            parents: OnceLock::new(),
        };
        let mut symbols =
            if elf.layout.is_64 { table.functions::<Sym64<LE>>() } else { table.functions::<Sym32<LE>>() };
        symbols.sort_unstable_by_key(|symbol| symbol.start);
        for aliases in symbols.chunk_by_mut(|a, b| a.start == b.start) {
            let end = aliases.iter().map(|alias| alias.end).max().unwrap_or_default();
            aliases.iter_mut().for_each(|alias| alias.end = end);
        }
        if name == ".dynsym" {
            labels::trace(&mut symbols, &elf.layout, code, frames);
        }
        table.symbols = labels::size(symbols, &elf.layout, code, frames);
        Some(table)
    }

    fn entries<S: Sym>(&self) -> &[S] {
        let bytes = self.elf.read(&self.entries);
        let count = (bytes.len() / size_of::<S>()).min(MAX_SYMBOLS);
        object::pod::slice_from_bytes(bytes, count).map_or(&[], |(entries, _)| entries)
    }

    fn functions<S: Sym<Endian = LE>>(&self) -> Vec<Symbol> {
        let entries = self.entries::<S>();
        let mut symbols = Vec::with_capacity(entries.len());
        let sections = self.elf.layout.sections.iter();
        let code: Vec<_> =
            sections.filter(|section| section.is_code).map(|section| &section.addresses).collect();
        let mut file = 0u16;
        for entry in entries {
            let kind = match entry.st_type() {
                elf::STT_FUNC => Kind::Function,
                elf::STT_GNU_IFUNC => Kind::Resolver,
                elf::STT_NOTYPE if entry.st_shndx(LE) != elf::SHN_ABS => Kind::Label,
                other => {
                    file = file.wrapping_add((other == elf::STT_FILE).into());
                    continue;
                }
            };
            let start = LinkAddress(entry.st_value(LE).into());
            let symbol = Symbol {
                start,
                end: start.saturating_add(entry.st_size(LE).into()),
                name: entry.st_name(LE),
                local_to: entry.is_local().then_some(file),
                kind,
            };
            // `$x` and `$d` mark code and data on Arm, and `.L` and `.annobin` are a compiler's own labels.
            let is_marker = kind == Kind::Label && matches!(self.name(&symbol), [] | [b'$' | b'.', ..]);
            if code.iter().any(|code| code.contains(&start)) && !entry.is_undefined(LE) && !is_marker {
                symbols.push(symbol);
            }
        }
        symbols
    }

    pub fn symbols(&self) -> &[Symbol] {
        &self.symbols
    }

    pub fn name(&self, symbol: &Symbol) -> &[u8] {
        string_at(self.elf.read(&self.strings), symbol.name as usize).unwrap_or_default()
    }

    /// The aliases of the innermost function that holds `address`.
    pub fn aliases_at(&self, address: LinkAddress) -> Option<&[Symbol]> {
        /// How far back to look for a function that holds others.
        const NESTED: usize = 8;
        let before = &self.symbols[..self.symbols.partition_point(|symbol| symbol.start <= address)];
        before.chunk_by(|a, b| a.start == b.start).rev().take(NESTED).find(|aliases| address < aliases[0].end)
    }

    pub fn bounds(&self, address: LinkAddress) -> Option<Range<LinkAddress>> {
        self.aliases_at(address).map(|aliases| aliases[0].start..aliases[0].end)
    }

    /// The alias that a programmer would write: `malloc`, not `__libc_malloc` or `__GI___libc_malloc`.
    pub fn best_at(&self, address: LinkAddress) -> Option<&Symbol> {
        self.aliases_at(address)?.iter().filter(|alias| !self.name(alias).is_empty()).min_by_key(|alias| {
            let name = self.name(alias);
            let versions = name.iter().filter(|&&byte| byte == b'@').count();
            let bare = name.split(|&byte| byte == b'@').next().unwrap_or(name);
            let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
            let is_internal = name.starts_with(b"__GI_") || name.ends_with(b".localalias");
            (alias.kind, is_internal, underscores, alias.local_to.is_some(), versions == 1, bare.len(), name)
        })
    }

    /// The start of the function that the part at `start` was split from.
    pub fn parent(&self, start: LinkAddress) -> Option<LinkAddress> {
        self.parents.get_or_init(|| parts::parents(self)).get(&start).copied()
    }

    /// The address of the function or variable whose raw name is `name`.
    pub fn address_of(&self, name: &str) -> Option<LinkAddress> {
        if self.elf.layout.is_64 { self.search::<Sym64<LE>>(name) } else { self.search::<Sym32<LE>>(name) }
    }

    /// The raw name and address of each function or variable of a 64-bit file whose name begins with `prefix`.
    pub fn starting_with(&self, prefix: &str) -> Vec<(&str, LinkAddress)> {
        let strings = self.elf.read(&self.strings);
        let named = |entry: &Sym64<LE>| {
            let rest =
                strings.get(entry.st_name(LE) as usize..).filter(|it| it.starts_with(prefix.as_bytes()))?;
            Some((str::from_utf8(string_at(rest, 0)?).ok()?, LinkAddress(entry.st_value(LE))))
        };
        let entries = if self.elf.layout.is_64 { self.entries() } else { &[] };
        entries.iter().filter(|entry: &&Sym64<LE>| !entry.is_undefined(LE)).filter_map(named).collect()
    }

    fn search<S: Sym<Endian = LE>>(&self, name: &str) -> Option<LinkAddress> {
        let strings = self.elf.read(&self.strings);
        let matches = |entry: &&S| {
            let rest =
                strings.get(entry.st_name(LE) as usize..).and_then(|s| s.strip_prefix(name.as_bytes()));
            matches!(rest, Some([0 | b'@', ..])) && !entry.is_undefined(LE)
        };
        self.entries::<S>().iter().find(matches).map(|entry| LinkAddress(entry.st_value(LE).into()))
    }
}
