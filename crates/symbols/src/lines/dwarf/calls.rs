//! The functions of a unit, and the calls that were inlined into them.

use super::rows::FileLine;
use super::spans::RangeBudget;
use super::units::{Unit, Units};
use crate::demangle::demangle;
use crate::elf::Reader;
use crate::lines::table::MAX_INLINE_DEPTH;
use gimli::{AttributeValue, DebuggingInformationEntry, DwTag, EntriesRaw, UnitOffset, UnitRef};
use rustc_hash::FxHashSet;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::Arc;

type Entry<'a> = DebuggingInformationEntry<Reader<'a>>;

/// How many references are followed in search of a name.
const MAX_REFERENCES: usize = 8;
/// An attribute may take no room, so a small file could hold billions.
const MAX_ATTRIBUTES: usize = 64;

pub(super) struct Call {
    pub name: Option<Arc<str>>,
    pub site: Option<FileLine>,
    /// The earlier call that holds this one.
    pub parent: Option<usize>,
}

#[derive(Default)]
pub(super) struct Calls {
    pub list: Vec<Call>,
    /// The code of each call.
    spans: Vec<(Range<u64>, usize)>,
    budget: RangeBudget,
}

/// The code and the entry of each function in `unit`.
pub(super) fn functions(unit: UnitRef<'_, Reader<'_>>) -> Vec<(Range<u64>, UnitOffset)> {
    let mut functions = Vec::new();
    let Ok(mut entries) = unit.entries_raw(None) else { return functions };
    let (mut entry, mut budget) = (Entry::null(), RangeBudget::default());
    while next_with_code(&mut entries, &[gimli::DW_TAG_subprogram], isize::MIN, &mut entry).is_some() {
        functions.extend(budget.read(unit.die_ranges(&entry)).map(|range| (range, entry.offset())));
    }
    functions
}

impl Calls {
    /// The calls that have code within `bounds`.
    pub fn within<'a>(units: &mut Units<'a>, unit: &Arc<Unit<'a>>, bounds: &Range<u64>) -> Self {
        let (mut calls, mut origins, mut reached) = (Self::default(), Vec::new(), 0);
        let mut read = FxHashSet::default();
        for (code, function) in unit.functions(units).overlapping(bounds) {
            // Aliases and folded functions describe the same code again.
            if code.start >= reached && read.insert(*function) {
                calls.read(unit.reader(units), *function, bounds, &mut origins);
            }
            reached = reached.max(code.end);
        }
        for (call, origin) in calls.list.iter_mut().zip(origins) {
            call.name = origin.and_then(|origin| name(units, unit, origin));
        }
        calls
    }

    fn read<'a>(
        &mut self,
        unit: UnitRef<'_, Reader<'a>>,
        function: UnitOffset,
        bounds: &Range<u64>,
        origins: &mut Vec<Option<AttributeValue<Reader<'a>>>>,
    ) -> Option<()> {
        let mut entries = unit.entries_raw(Some(function)).ok()?;
        let mut entry = Entry::null();
        entries.read_entry(&mut entry).ok()?;
        // The depth of each entry that holds the next, and its call. A nested function has none.
        let mut open: Vec<(isize, Option<usize>)> = Vec::new();
        loop {
            let tags = [gimli::DW_TAG_inlined_subroutine, gimli::DW_TAG_subprogram];
            let least_depth = next_with_code(&mut entries, &tags, 0, &mut entry)?;
            open.truncate(open.partition_point(|holder| holder.0 < least_depth));
            let (index, spans) = (self.list.len(), self.spans.len());
            if entry.tag() == gimli::DW_TAG_subprogram
                || open.len() >= MAX_INLINE_DEPTH
                || open.last().is_some_and(|holder| holder.1.is_none())
            {
                open.push((entry.depth(), None));
                continue;
            }
            let code = self.budget.read(unit.die_ranges(&entry));
            let inside = code.map(|code| code.start.max(bounds.start)..code.end.min(bounds.end));
            self.spans.extend(inside.filter(|code| !code.is_empty()).map(|code| (code, index)));
            if self.spans.len() == spans {
                open.push((entry.depth(), None));
                continue;
            }
            let number = |name| entry.attr(name)?.udata_value();
            let site = number(gimli::DW_AT_call_file).zip(number(gimli::DW_AT_call_line));
            self.list.push(Call {
                name: None,
                site: site.and_then(|(file, line)| FileLine::new(file, line)),
                parent: open.last().and_then(|holder| holder.1),
            });
            origins.push(entry.attr_value(gimli::DW_AT_abstract_origin));
            open.push((entry.depth(), Some(index)));
        }
    }

    /// Each address at which the innermost call changes, in order, and that call.
    pub fn innermost(&self) -> Vec<(u64, Option<usize>)> {
        let mut edges: Vec<_> = self
            .spans
            .iter()
            .flat_map(|(code, call)| [(code.start, *call, code.end), (code.end, 0, 0)])
            .collect();
        edges.sort_unstable();
        // A call comes after those that hold it, so the latest that is still open is the innermost.
        let mut open = BinaryHeap::new();
        let step = |edges: &[(u64, usize, u64)]| {
            let address = edges[0].0;
            open.extend(edges.iter().filter(|edge| edge.2 > address).map(|&(_, call, end)| (call, end)));
            while open.peek().is_some_and(|&(_, end)| end <= address) {
                open.pop();
            }
            (address, open.peek().map(|&(call, _)| call))
        };
        edges.chunk_by(|a, b| a.0 == b.0).map(step).collect()
    }
}

/// Reads the next entry that lies deeper than `depth`, and has one of `tags` and addresses. Returns the least
/// depth on the way there.
fn next_with_code<'a>(
    entries: &mut EntriesRaw<'_, Reader<'a>>,
    tags: &[DwTag],
    depth: isize,
    entry: &mut Entry<'a>,
) -> Option<isize> {
    let mut least_depth = isize::MAX;
    while entries.next_depth() > depth {
        (entry.depth, entry.offset) = (entries.next_depth(), entries.next_offset());
        least_depth = least_depth.min(entry.depth);
        let Some(form) = entries.read_abbreviation().ok()? else { continue };
        if form.attributes().len() > MAX_ATTRIBUTES {
            return None;
        }
        let names = || form.attributes().iter().map(|attribute| attribute.name());
        if tags.contains(&form.tag())
            && names().any(|name| matches!(name, gimli::DW_AT_low_pc | gimli::DW_AT_ranges))
        {
            entry.tag = form.tag();
            return entries.read_attributes(form.attributes(), &mut entry.attrs).ok().and(Some(least_depth));
        }
        entries.skip_attributes(form.attributes()).ok()?;
    }
    None
}

/// The demangled name of the function that `origin`, an attribute in `unit`, refers to.
fn name<'a>(
    units: &mut Units<'a>,
    unit: &Arc<Unit<'a>>,
    origin: AttributeValue<Reader<'a>>,
) -> Option<Arc<str>> {
    let (unit, offset) = units.follow(unit, origin)?;
    let key = (unit.key, offset.0);
    if let Some(known) = units.names.get(&key) {
        return known.clone();
    }
    let name = raw_name(units, unit, offset).map(|raw| demangle(&raw.to_string_lossy()).into());
    units.names.insert(key, name.clone());
    name
}

/// The linker's name tells the scope, so it is preferred wherever it stands in the chain of references.
fn raw_name<'a>(
    units: &mut Units<'a>,
    mut unit: Arc<Unit<'a>>,
    mut offset: UnitOffset,
) -> Option<Reader<'a>> {
    let mut plain = None;
    for _ in 0..MAX_REFERENCES {
        let reader = unit.reader(units);
        let Ok(entry) = reader.entry(offset) else { break };
        let text = |name| reader.attr_string(entry.attr_value(name)?).ok();
        let linkage = text(gimli::DW_AT_linkage_name).or_else(|| text(gimli::DW_AT_MIPS_linkage_name));
        plain = plain.or_else(|| text(gimli::DW_AT_name));
        if let Some(linkage) = linkage {
            // In C it is an alias for the assembler, such as glibc's `__GI_memchr`.
            let is_mangled = linkage.starts_with(b"_Z") || linkage.starts_with(b"_R");
            return Some(plain.filter(|_| !is_mangled).unwrap_or(linkage));
        }
        let next =
            [gimli::DW_AT_abstract_origin, gimli::DW_AT_specification].map(|name| entry.attr_value(name));
        let Some(next) = next.into_iter().flatten().next().and_then(|next| units.follow(&unit, next)) else {
            break;
        };
        (unit, offset) = next;
    }
    plain
}
