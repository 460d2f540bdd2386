//! Finds compilation units by address and by reference, and parses each when it is first needed.

use super::die::Die;
use super::entries;
use super::rows::Rows;
use super::scopes::Scopes;
use super::spans::{RangeBudget, Spans};
use crate::elf::Reader;
use gimli::{AttributeValue, DebugInfoOffset, UnitOffset, UnitRef, UnitType};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

pub(super) struct Units<'a> {
    dwarf: gimli::Dwarf<Reader<'a>>,
    lowest_code: u64,
    /// The units that `.debug_aranges` knows, and their code.
    listed: (FxHashSet<usize>, Spans<usize>),
    /// The code of the units that `.debug_aranges` lacks, as their own headers give it.
    unlisted: Option<Spans<usize>>,
    /// Where each unit starts, in the main file and in its supplement.
    starts: [Option<Vec<usize>>; 2],
    parsed: FxHashMap<Key, Option<Arc<CompileUnit<'a>>>>,
    pub parsed_bytes: usize,
    abbreviations: FxHashMap<Key, Option<Arc<gimli::Abbreviations>>>,
}

/// An offset into a section of the main file or of its supplement.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key {
    is_supplement: bool,
    offset: usize,
}

pub(super) struct CompileUnit<'a> {
    pub key: Key,
    header: gimli::Unit<Reader<'a>>,
    tables: Tables<'a>,
}

/// What is read of a unit when it is first needed.
#[derive(Default)]
struct Tables<'a> {
    rows: OnceLock<Rows<'a>>,
    functions: OnceLock<Spans<UnitOffset>>,
    /// For each function that was also inlined, an address in its out-of-line copy.
    copies: OnceLock<FxHashMap<Key, u64>>,
    scopes: OnceLock<Scopes>,
    language: OnceLock<Option<gimli::DwLang>>,
}

impl<'a> Units<'a> {
    pub fn new(dwarf: gimli::Dwarf<Reader<'a>>, lowest_code: u64) -> Self {
        let (mut listed, mut spans) = (FxHashSet::default(), Vec::new());
        for header in dwarf.debug_aranges.headers().map_while(Result::ok) {
            let unit = header.debug_info_offset().0;
            listed.insert(unit);
            let ranges = header.entries().flatten().map(|entry| entry.range());
            spans.extend(ranges.map(|range| (range.begin..range.end, unit)));
        }
        Self {
            dwarf,
            lowest_code,
            listed: (listed, Spans::new(spans, lowest_code)),
            unlisted: None,
            starts: [None, None],
            parsed: FxHashMap::default(),
            parsed_bytes: 0,
            abbreviations: FxHashMap::default(),
        }
    }

    /// The units of a split file, and among them the one that `skeleton`, a unit of these, stands for.
    pub fn split(
        &self,
        dwarf: gimli::Dwarf<Reader<'a>>,
        skeleton: &CompileUnit<'a>,
    ) -> Option<(Self, Arc<CompileUnit<'a>>)> {
        let mut units = Self::new(dwarf, self.lowest_code);
        let mut unit = units.dwarf.units().map_while(Result::ok).find_map(|header| {
            let key = Key { is_supplement: false, offset: header.offset().0 };
            units.parse(key).filter(|unit| unit.header.dwo_id == skeleton.header.dwo_id)
        })?;
        unit.header.copy_relocated_attributes(&skeleton.header);
        let unit = Arc::new(unit);
        units.parsed.insert(unit.key, Some(unit.clone()));
        Some((units, unit))
    }

    /// The units that claim code within `bounds`.
    pub fn holding(&mut self, bounds: &Range<u64>) -> Vec<Arc<CompileUnit<'a>>> {
        /// How many of the units that claim one function are tried.
        const MAX_TRIED: usize = 4;
        let find = |spans: &Spans<usize>| {
            let mut offsets: Vec<_> = spans.overlapping(bounds).map(|span| span.1).collect();
            offsets.dedup();
            offsets
        };
        let mut offsets = find(&self.listed.1);
        if offsets.is_empty() {
            let unlisted = self.unlisted.take().unwrap_or_else(|| self.scan_unlisted());
            offsets = find(self.unlisted.insert(unlisted));
        }
        let keys = offsets.into_iter().take(MAX_TRIED).map(|offset| Key { is_supplement: false, offset });
        keys.filter_map(|key| self.get(key)).collect()
    }

    fn scan_unlisted(&mut self) -> Spans<usize> {
        let (mut spans, mut budget) = (Vec::new(), RangeBudget::default());
        for header in self.dwarf.units().map_while(Result::ok) {
            let offset = header.offset().0;
            let may_hold_code = matches!(header.type_(), UnitType::Compilation | UnitType::Skeleton(_));
            if may_hold_code
                && !self.listed.0.contains(&offset)
                && let Some(unit) = self.parse(Key { is_supplement: false, offset })
            {
                let ranges = budget.read(self.dwarf.unit_ranges(&unit.header));
                spans.extend(ranges.map(|range| (range, offset)));
            }
            // Units mostly have abbreviations of their own, which would all stay in memory.
            if self.abbreviations.len() > 64 {
                self.abbreviations.clear();
            }
        }
        Spans::new(spans, self.lowest_code)
    }

    /// The entry that `reference`, an attribute in `from`, points to.
    pub fn follow(
        &mut self,
        from: &Arc<CompileUnit<'a>>,
        reference: AttributeValue<Reader<'a>>,
    ) -> Option<Die<'a>> {
        if let AttributeValue::UnitRef(offset) = reference {
            return from.die(self, offset);
        }
        let Key { is_supplement, offset: target } = from.target(reference)?;
        let headers = self.file(is_supplement)?.units().map_while(Result::ok);
        let starts = self.starts[usize::from(is_supplement)]
            .get_or_insert_with(|| headers.map(|header| header.offset().0).collect());
        let offset = *starts[..starts.partition_point(|&start| start <= target)].last()?;
        self.get(Key { is_supplement, offset })?.die(self, UnitOffset(target - offset))
    }

    fn get(&mut self, key: Key) -> Option<Arc<CompileUnit<'a>>> {
        if let Some(known) = self.parsed.get(&key) {
            return known.clone();
        }
        let unit = self.parse(key).map(Arc::new);
        self.parsed_bytes += unit.as_ref().map_or(0, |unit| unit.header.unit_length());
        self.parsed.insert(key, unit.clone());
        unit
    }

    fn parse(&mut self, key: Key) -> Option<CompileUnit<'a>> {
        let dwarf = if key.is_supplement { self.dwarf.sup()? } else { &self.dwarf };
        let header = dwarf.unit_header(DebugInfoOffset(key.offset)).ok()?;
        let abbreviations = (self.abbreviations.entry(Key { offset: header.debug_abbrev_offset().0, ..key }))
            .or_insert_with(|| dwarf.abbreviations(&header).ok());
        let header = gimli::Unit::new_with_abbreviations(dwarf, header, abbreviations.clone()?).ok()?;
        Some(CompileUnit { key, header, tables: Tables::default() })
    }

    fn file(&self, is_supplement: bool) -> Option<&gimli::Dwarf<Reader<'a>>> {
        if is_supplement { self.dwarf.sup() } else { Some(&self.dwarf) }
    }
}

impl<'a> CompileUnit<'a> {
    pub fn reader<'b>(&'b self, units: &'b Units<'a>) -> UnitRef<'b, Reader<'a>> {
        self.header.unit_ref(units.file(self.key.is_supplement).unwrap_or(&units.dwarf))
    }

    pub fn rows(&self, units: &Units<'a>) -> &Rows<'a> {
        self.tables.rows.get_or_init(|| Rows::read(self.header.line_program.clone(), units.lowest_code))
    }

    pub fn scopes(&self, units: &Units<'a>) -> &Scopes {
        self.tables.scopes.get_or_init(|| Scopes::read(self.reader(units)))
    }

    pub fn language(self: &Arc<Self>, units: &Units<'a>) -> Option<gimli::DwLang> {
        *self.tables.language.get_or_init(|| {
            match self.root(units)?.entry.attr_value(gimli::DW_AT_language)? {
                AttributeValue::Language(language) => Some(language),
                _ => None,
            }
        })
    }

    /// The entry that describes the unit itself.
    pub fn root(self: &Arc<Self>, units: &Units<'a>) -> Option<Die<'a>> {
        self.die(units, self.header.root_offset())
    }

    pub fn die(self: &Arc<Self>, units: &Units<'a>, offset: UnitOffset) -> Option<Die<'a>> {
        Die::read(self, self.reader(units), offset)
    }

    /// Where the entry lies that `reference`, an attribute in this unit, points to.
    pub fn target(&self, reference: AttributeValue<Reader<'a>>) -> Option<Key> {
        match reference {
            AttributeValue::UnitRef(offset) => Some(self.key_of(offset)),
            AttributeValue::DebugInfoRef(target) => Some(Key { offset: target.0, ..self.key }),
            AttributeValue::DebugInfoRefSup(target) => Some(Key { is_supplement: true, offset: target.0 }),
            _ => None,
        }
    }

    pub fn key_of(&self, entry: UnitOffset) -> Key {
        Key { offset: self.key.offset.wrapping_add(entry.0), ..self.key }
    }

    /// An address in this unit's out-of-line copy of the inlined `function`, if it has one.
    pub fn out_of_line_copy(self: &Arc<Self>, units: &Units<'a>, function: Key) -> Option<u64> {
        let copy = |(code, offset): &(Range<u64>, UnitOffset)| {
            let origin = self.die(units, *offset)?.entry.attr_value(gimli::DW_AT_abstract_origin)?;
            Some((self.target(origin)?, code.start))
        };
        let read = || self.functions(units).overlapping(&(0..u64::MAX)).filter_map(copy).collect();
        self.tables.copies.get_or_init(read).get(&function).copied()
    }

    /// The entries of the functions that have code.
    pub fn functions(&self, units: &Units<'a>) -> &Spans<UnitOffset> {
        self.tables
            .functions
            .get_or_init(|| Spans::new(entries::functions(self.reader(units)), units.lowest_code))
    }
}
