//! One ELF symbol table, sorted by address.

use crate::call_frames::CallFrames;
use crate::elf::{Elf, string_at};
use object::LittleEndian as LE;
use object::elf::{self, Sym32, Sym64};
use object::read::elf::Sym;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

/// The functions of `.symtab` or `.dynsym`. Names are not read until they are asked for.
pub(crate) struct SymbolTable {
    elf: Arc<Elf>,
    entries: Range<u64>,
    strings: Range<u64>,
    /// Sorted by start. Aliases lie together, and share the longest of their ends.
    symbols: Vec<Symbol>,
    /// From the start of each `foo.cold` to that of its `foo`.
    parents: OnceLock<FxHashMap<u64, u64>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Symbol {
    pub start: u64,
    pub end: u64,
    name: u32,
    /// For a local symbol, the number of its source file.
    local_to: Option<u16>,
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
            let end = aliases.iter().map(|alias| alias.end).max().unwrap_or(0);
            aliases.iter_mut().for_each(|alias| alias.end = end);
        }
        // Among exported symbols alone, the next one says nothing of where a label's code ends.
        if name == ".dynsym" {
            symbols
                .retain(|symbol| symbol.end > symbol.start || frames_bounds(frames, symbol.start).is_some());
        }
        table.symbols = table.size_labels(symbols, code, frames);
        Some(table)
    }

    fn entries<S: Sym>(&self) -> &[S] {
        let bytes = self.elf.read(&self.entries);
        object::pod::slice_from_bytes(bytes, bytes.len() / size_of::<S>()).map_or(&[], |(entries, _)| entries)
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
            let start: u64 = entry.st_value(LE).into();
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

    /// Keeps the labels that begin a function, and ends each where the next function begins.
    fn size_labels(&self, mut symbols: Vec<Symbol>, code: &Elf, frames: Option<&CallFrames>) -> Vec<Symbol> {
        let mut covered = 0;
        symbols.retain(|symbol| {
            let is_inner_label = symbol.end == symbol.start && symbol.start < covered;
            covered = covered.max(symbol.end);
            !is_inner_label
        });
        let is_doubtful = |symbol: &Symbol| {
            symbol.kind == Kind::Label
                && symbol.local_to.is_some()
                && symbol.end == symbol.start
                && symbol.start != code.layout.entry
                && frames_bounds(frames, symbol.start).is_none()
        };
        // Only a call tells a function's local label from a loop's.
        if symbols.iter().any(is_doubtful) {
            let labelled = (0..symbols.len()).filter(|&index| symbols[index].end == symbols[index].start);
            let called: FxHashSet<u64> = labelled
                .flat_map(|index| call_targets(code, symbols[index].start..self.limit(&symbols, index)))
                .collect();
            symbols.retain(|symbol| !is_doubtful(symbol) || called.contains(&symbol.start));
        }
        for index in 0..symbols.len() {
            let Symbol { start, end, .. } = symbols[index];
            if end == start {
                let described = frames_bounds(frames, start).map(|bounds| bounds.end);
                let next_described = described.or_else(|| frames?.next_start(start));
                symbols[index].end = self.limit(&symbols, index).min(next_described.unwrap_or(u64::MAX));
            }
        }
        symbols
    }

    /// The start of the next symbol, or the end of the section.
    fn limit(&self, symbols: &[Symbol], index: usize) -> u64 {
        let start = symbols[index].start;
        let next = symbols.get(symbols.partition_point(|symbol| symbol.start <= start));
        let sections = &self.elf.layout.sections;
        let section = sections.iter().find(|section| section.is_code && section.addresses.contains(&start));
        section.map_or(start, |section| section.addresses.end).min(next.map_or(u64::MAX, |next| next.start))
    }

    pub fn symbols(&self) -> &[Symbol] {
        &self.symbols
    }

    pub fn name(&self, symbol: &Symbol) -> &[u8] {
        string_at(self.elf.read(&self.strings), symbol.name as usize).unwrap_or_default()
    }

    /// The aliases of the innermost function that holds `address`.
    pub fn aliases_at(&self, address: u64) -> Option<&[Symbol]> {
        /// How far back to look for a function that holds others.
        const NESTED: usize = 8;
        let before = &self.symbols[..self.symbols.partition_point(|symbol| symbol.start <= address)];
        before.chunk_by(|a, b| a.start == b.start).rev().take(NESTED).find(|aliases| address < aliases[0].end)
    }

    /// The alias that a programmer would write: `malloc`, not `__libc_malloc` or `__GI___libc_malloc`.
    pub fn best_at(&self, address: u64) -> Option<&Symbol> {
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
    pub fn parent(&self, start: u64) -> Option<u64> {
        self.parents.get_or_init(|| self.pair_cold_parts()).get(&start).copied()
    }

    fn pair_cold_parts(&self) -> FxHashMap<u64, u64> {
        let parts: Vec<_> =
            self.symbols.iter().filter_map(|part| Some((part, cold_part_of(self.name(part))?))).collect();
        let mut namesakes: FxHashMap<_, Vec<&Symbol>> =
            parts.iter().map(|part| (part.1, Vec::new())).collect();
        for symbol in &self.symbols {
            let bare = self.name(symbol).split(|&byte| byte == b'@').next();
            if let Some(list) = bare.and_then(|bare| namesakes.get_mut(bare)) {
                list.push(symbol);
            }
        }
        let pair = |(part, name): &(&Symbol, &[u8])| {
            let parent = match &namesakes[name][..] {
                [only] => only,
                several => several
                    .iter()
                    .find(|symbol| symbol.local_to == part.local_to)
                    .or_else(|| several.iter().find(|symbol| symbol.local_to.is_none()))?,
            };
            Some((part.start, parent.start))
        };
        parts.iter().filter_map(pair).collect()
    }

    /// The address of the function or variable whose raw name is `name`.
    pub fn address_of(&self, name: &str) -> Option<u64> {
        if self.elf.layout.is_64 { self.search::<Sym64<LE>>(name) } else { self.search::<Sym32<LE>>(name) }
    }

    fn search<S: Sym<Endian = LE>>(&self, name: &str) -> Option<u64> {
        let strings = self.elf.read(&self.strings);
        let matches = |entry: &&S| {
            let rest =
                strings.get(entry.st_name(LE) as usize..).and_then(|s| s.strip_prefix(name.as_bytes()));
            matches!(rest, Some([0 | b'@', ..])) && !entry.is_undefined(LE)
        };
        self.entries::<S>().iter().find(matches).map(|entry| entry.st_value(LE).into())
    }
}

/// `foo` for `foo.cold` and `foo.cold.1`.
pub(crate) fn cold_part_of(name: &[u8]) -> Option<&[u8]> {
    let digits = name.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    name[..name.len() - digits].strip_suffix(if digits == 0 { b".cold".as_slice() } else { b".cold." })
}

fn frames_bounds(frames: Option<&CallFrames>, start: u64) -> Option<Range<u64>> {
    frames?.bounds(start).filter(|bounds| bounds.start == start)
}

/// The targets of whatever in `range` looks like a direct call.
fn call_targets(code: &Elf, range: Range<u64>) -> impl Iterator<Item = u64> {
    let bytes = code.bytes_at(range.start).unwrap_or_default();
    let bytes = &bytes[..bytes.len().min((range.end - range.start) as usize)];
    (0..bytes.len()).filter_map(move |offset| {
        let distance = match (code.layout.is_aarch64, &bytes[offset..]) {
            (false, &[0xe8, a, b, c, d, ..]) => i64::from(i32::from_le_bytes([a, b, c, d])) + 5,
            (true, &[a, b, c, d @ 0x94..=0x97, ..]) => i64::from(i32::from_le_bytes([a, b, c, d]) << 6 >> 4),
            _ => return None,
        };
        Some((range.start + offset as u64).wrapping_add_signed(distance))
    })
}
