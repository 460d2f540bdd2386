//! One debugging information entry together with its unit, from which its references can be followed.

use super::entries::{Entry, read_next};
use super::units::{CompileUnit, Key, Units};
use crate::elf::Reader;
use gimli::{UnitOffset, UnitRef, constants::*};
use std::borrow::Cow;
use std::sync::Arc;

/// How many references are followed in search of a declaration.
const MAX_REFERENCES: usize = 8;

#[derive(Clone)]
pub(super) struct Die<'a> {
    pub unit: Arc<CompileUnit<'a>>,
    pub entry: Entry<'a>,
}

impl<'a> Die<'a> {
    pub fn read(
        unit: &Arc<CompileUnit<'a>>,
        reader: UnitRef<'_, Reader<'a>>,
        offset: UnitOffset,
    ) -> Option<Self> {
        let mut entry = Entry::null();
        read_next(&mut reader.entries_raw(Some(offset)).ok()?, -1, &mut entry, |_, _| true)?;
        Some(Self { unit: unit.clone(), entry })
    }

    pub fn key(&self) -> Key {
        self.unit.key_of(self.entry.offset)
    }

    pub fn tag(&self) -> DwTag {
        self.entry.tag
    }

    pub fn has(&self, attribute: DwAt) -> bool {
        self.entry.has_attr(attribute)
    }

    /// Whether it has `attribute`, and that is true.
    pub fn flag(&self, attribute: DwAt) -> bool {
        matches!(self.entry.attr_value(attribute), Some(gimli::AttributeValue::Flag(true)))
    }

    /// The entries that lie directly in it, or the first of very many.
    pub fn children(&self, units: &Units<'a>) -> Vec<Self> {
        const MAX_CHILDREN: usize = 1000;
        let (mut entry, reader) = (Entry::null(), self.unit.reader(units));
        let Ok(mut entries) = reader.entries_raw(Some(self.entry.offset)) else { return Vec::new() };
        read_next(&mut entries, -1, &mut entry, |_, _| true);
        let next = || {
            read_next(&mut entries, 0, &mut entry, |entry, _| entry.depth == 1)?;
            Some(Self { unit: self.unit.clone(), entry: entry.clone() })
        };
        std::iter::from_fn(next).take(MAX_CHILDREN).collect()
    }

    pub fn number(&self, attribute: DwAt) -> Option<u64> {
        self.entry.attr(attribute)?.udata_value()
    }

    pub fn text(&self, units: &Units<'a>, attribute: DwAt) -> Option<Cow<'a, str>> {
        Some(self.unit.reader(units).attr_string(self.entry.attr_value(attribute)?).ok()?.to_string_lossy())
    }

    pub fn linkage_name(&self, units: &Units<'a>) -> Option<Cow<'a, str>> {
        self.text(units, DW_AT_linkage_name).or_else(|| self.text(units, DW_AT_MIPS_linkage_name))
    }

    pub fn follow(&self, units: &mut Units<'a>, attribute: DwAt) -> Option<Self> {
        units.follow(&self.unit, self.entry.attr_value(attribute)?)
    }

    /// The namespace, class or function that it is declared in.
    pub fn parent(&self, units: &Units<'a>) -> Option<Self> {
        self.unit.die(units, self.unit.scopes(units).parent(self.entry.offset)?)
    }

    /// This entry, and each that the one before is an instance or the definition of. The chain ends early at one
    /// with a mangled name, which says all.
    pub fn chain_to_declaration(self, units: &mut Units<'a>) -> Vec<Self> {
        let mut chain = vec![self];
        while let Some(last) =
            chain.last().filter(|last| chain.len() < MAX_REFERENCES && !last.has(DW_AT_linkage_name))
            && let Some(next) =
                last.follow(units, DW_AT_abstract_origin).or_else(|| last.follow(units, DW_AT_specification))
        {
            chain.push(next);
        }
        chain
    }
}
