//! The code that the JIT has made.
//!
//! The word before a method's code points to a header, which holds its unwind table and points to its `MethodDesc`.
//! The table's first entry must fit the code's address, so a search backwards finds that word without the runtime's own
//! index, whose format changes from one version to the next.

use super::assembly::Mappings;
use super::layout::Layout;
use super::metadata::{Metadata, text_at};
use super::unwind::{FunctionTable, Part};
use crate::pages::Pages;
use crate::runtime::ScriptFunction;
use std::sync::Arc;

/// Stands for the assembly of the methods that were made at run time, and have none.
pub(super) const DYNAMIC_FILE: &str = "<dynamic>";

const CODE_ALIGNMENT: u64 = 16;
const MAX_CODE_BYTES: u64 = 1 << 20;
const MAX_FUNCLETS: u32 = 4096;
/// How many words that might point to a header are followed in one search.
const MAX_CANDIDATES: usize = 512;

/// The fields of the header.
const HEADER_METHOD: u64 = 24;
const HEADER_COUNT: u64 = 32;
const HEADER_TABLE: u64 = 36;

/// The fields of a `MethodDesc`, and two of its kinds.
const METHOD_INDEX: u64 = 2;
const METHOD_FLAGS: u64 = 6;
const GENERIC: u16 = 5;
const DYNAMIC: u16 = 7;
/// `MethodDesc`s lie in chunks, behind a head that has their class and the upper bits of their rows.
const CHUNK_BYTES: u64 = 24;
const CHUNK_ROW: u64 = 18;
const ROW_BITS: u32 = 12;

/// The fields of a `MethodTable`.
const CLASS_FLAGS_2: u64 = 8;
const CLASS_VIRTUALS: u64 = 12;
const CLASS_MODULE: u64 = 24;
const CLASS_OPTIONAL_SLOTS: u64 = 48;
const HAS_MODULE_OVERRIDE: u32 = 0x10;

/// How long compiled code stays where it is.
#[derive(PartialEq)]
pub(super) enum Lifetime {
    Process,
    /// It may be freed, and other code take its place.
    Unknown,
}

pub(super) struct JitReader<'a> {
    pub pages: &'a mut Pages,
    pub mappings: &'a mut Mappings,
    pub layout: &'a Layout,
}

impl JitReader<'_> {
    /// The part of a method that holds `address`, in a mapping that begins at `lowest`.
    pub fn part_at(&mut self, address: u64, lowest: u64) -> Option<(Part, Lifetime)> {
        let (header, table) = self.header_before(address, lowest)?;
        let (_, part) = table.find(self.pages, address)?;
        Some(match self.pages.pointer(header, HEADER_METHOD).and_then(|method| self.name(method)) {
            Some((method, lifetime)) => (Part { method: Some(Arc::new(method)), ..part }, lifetime),
            None => (part, Lifetime::Unknown),
        })
    }

    /// The header and the table of the last method that begins at or before `address`.
    fn header_before(&mut self, address: u64, lowest: u64) -> Option<(u64, FunctionTable)> {
        let lowest = (lowest + CODE_ALIGNMENT).max(address.saturating_sub(MAX_CODE_BYTES));
        let mut candidates = 0..MAX_CANDIDATES;
        for start in (lowest / CODE_ALIGNMENT..=address / CODE_ALIGNMENT).rev().map(|it| it * CODE_ALIGNMENT)
        {
            let header = self.pages.word(start - 8, 0)?;
            if header % 8 == 0 && (1 << 16..1 << 47).contains(&header) {
                candidates.next()?;
                if let Some(table) = self.table_of(header, start) {
                    return Some((header, table));
                }
            }
        }
        None
    }

    /// The table in `header`, if that belongs to code at `start`.
    fn table_of(&mut self, header: u64, start: u64) -> Option<FunctionTable> {
        let count =
            self.pages.int(header, HEADER_COUNT).filter(|count| (1..=MAX_FUNCLETS).contains(count))?;
        let base = start.checked_sub(self.pages.int(header, HEADER_TABLE)?.into())?;
        let table = FunctionTable { base, entries: header + HEADER_TABLE, count: count.into() };
        (base % CODE_ALIGNMENT == 0 && table.find(self.pages, start).is_some()).then_some(table)
    }

    fn name(&mut self, method: u64) -> Option<(ScriptFunction, Lifetime)> {
        let Self { pages, mappings, layout } = self;
        let kind = pages.short(method, METHOD_FLAGS)? & 7;
        if kind == DYNAMIC {
            let name = pages.pointer(method, layout.dynamic_name)?;
            let name = text_at(pages, name).filter(|name| !name.is_empty())?;
            return Some((ScriptFunction { name, file: DYNAMIC_FILE.to_owned() }, Lifetime::Unknown));
        }
        let chunk = method.checked_sub(CHUNK_BYTES + 8 * u64::from(pages.byte(method, METHOD_INDEX)?))?;
        let bits = |field: u16| u32::from(field) % (1 << ROW_BITS);
        let row = bits(pages.short(chunk, CHUNK_ROW)?) << ROW_BITS | bits(pages.short(method, 0)?);
        let class = pages.pointer(chunk, 0)?;
        let module = defining_module(pages, layout, class)?;
        let assembly_name = pages.pointer(module, layout.module_name)?;
        let root = mappings.assembly_at(pages, assembly_name)?.metadata(pages)?;
        let metadata = Metadata::open(pages, root).filter(|it| it.strings.contains(&assembly_name))?;
        // The runtime and the metadata must agree on the method's class.
        if metadata.owner(pages, row)? != pages.int(class, CLASS_FLAGS_2)? >> layout.type_row_shift {
            return None;
        }
        // The instance of a generic method is unloaded with its arguments, whatever its class.
        let may_go = kind == GENERIC || pages.int(class, 0)? & layout.collectible != 0;
        Some((metadata.method(pages, row)?, if may_go { Lifetime::Unknown } else { Lifetime::Process }))
    }
}

/// The `Module` whose metadata describes the `MethodTable` at `class`.
fn defining_module(pages: &mut Pages, layout: &Layout, class: u64) -> Option<u64> {
    let flags = pages.int(class, CLASS_FLAGS_2)?;
    if !layout.has_module_override || flags & HAS_MODULE_OVERRIDE == 0 {
        return pages.pointer(class, CLASS_MODULE);
    }
    // Each lower flag takes a slot. After the second come the virtual methods, with a word for every eight.
    let slot = u64::from((flags % HAS_MODULE_OVERRIDE).count_ones());
    let virtuals = if slot < 2 { 0 } else { pages.short(class, CLASS_VIRTUALS)?.div_ceil(8) };
    pages.pointer(class, CLASS_OPTIONAL_SLOTS + 8 * (slot + u64::from(virtuals)))
}
