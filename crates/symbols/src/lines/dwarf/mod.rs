//! Reads a function's lines from DWARF.
//!
//! Only the units that hold the function are parsed. libc has four thousand, and a short run needs a hundred.

mod calls;
mod rows;
mod spans;
mod units;

use super::table::{FunctionLines, LinesBuilder, Place};
use crate::call_frames::Reader;
use crate::elf::Elf;
use calls::Calls;
use gimli::{DwarfSections, LittleEndian, SectionId};
use rows::{Position, Rows};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;
use units::{Unit, Units};

/// The file's pages are given back whenever units of this size have been parsed.
const MAX_RESIDENT_BYTES: usize = 1 << 20;

type Sections<'a> = DwarfSections<Cow<'a, [u8]>>;

self_cell::self_cell!(
    struct Inflated {
        owner: Arc<Elf>,
        #[covariant]
        dependent: Sections,
    }
);

self_cell::self_cell!(
    /// The parser of one file's DWARF, with the bytes of that file and of its supplement.
    pub(super) struct DebugInfo {
        owner: (Inflated, Option<Inflated>),
        #[not_covariant]
        dependent: Units,
    }
);

impl DebugInfo {
    pub fn open(file: &Arc<Elf>, supplement: Option<Elf>) -> Self {
        let code = file.layout.sections.iter().filter(|section| section.is_code);
        let lowest_code = code.map(|section| section.addresses.start).min().unwrap_or(0);
        let files = (inflate(file.clone()), supplement.map(Arc::new).map(inflate));
        Self::new(files, |(file, supplement)| {
            let supplement = supplement.as_ref().map(Inflated::borrow_dependent);
            let sections = file.borrow_dependent();
            Units::new(
                sections.borrow_with_sup(supplement, |bytes| Reader::new(bytes, LittleEndian)),
                lowest_code,
            )
        })
    }

    pub fn lines(&mut self, bounds: &Range<u64>) -> FunctionLines {
        self.with_dependent_mut(|(file, _), units| {
            if units.parsed_bytes > MAX_RESIDENT_BYTES {
                units.parsed_bytes = 0;
                file.borrow_owner().release();
            }
            // A linker that folds identical functions leaves several units that claim the same code.
            let holders = units.holding(bounds);
            let mut found = holders.into_iter().map(|unit| read(units, &unit, bounds));
            found.find(|lines| !lines.places.is_empty()).unwrap_or_default()
        })
    }
}

fn inflate(file: Arc<Elf>) -> Inflated {
    use SectionId::*;
    let is_needed = |id| {
        matches!(id, DebugAbbrev | DebugAddr | DebugAranges | DebugInfo | DebugLine | DebugLineStr)
            || matches!(id, DebugRanges | DebugRngLists | DebugStr | DebugStrOffsets)
    };
    Inflated::new(file, |file| {
        let load =
            |id| Ok::<_, Infallible>(if is_needed(id) { file.contents(id.name()) } else { Cow::default() });
        let Ok(sections) = DwarfSections::load(load);
        file.release();
        sections
    })
}

fn read<'a>(units: &mut Units<'a>, unit: &Arc<Unit<'a>>, bounds: &Range<u64>) -> FunctionLines {
    let positions = unit.rows(units).within(bounds);
    let calls = Calls::within(units, unit, bounds);
    // Positions and inlined calls change at separate addresses; either starts a row.
    let innermost = calls.innermost();
    let mut edges: Vec<u64> =
        positions.iter().map(|run| run.0).chain(innermost.iter().map(|run| run.0)).collect();
    edges.sort_unstable();
    edges.dedup();

    let mut places = Places {
        rows: unit.rows(units),
        dwarf: unit.reader(units),
        calls: &calls,
        builder: LinesBuilder::default(),
        files: FxHashMap::default(),
        inlined: vec![None; calls.list.len()],
    };
    for address in edges {
        let place = places.place(value_from(&positions, address), value_from(&innermost, address));
        places.builder.row(address - bounds.start, place);
    }
    places.builder.finish()
}

/// The value of the last run that starts at or before `address`.
fn value_from<T: Copy>(runs: &[(u64, Option<T>)], address: u64) -> Option<T> {
    runs[..runs.partition_point(|run| run.0 <= address)].last()?.1
}

/// Turns a unit's positions and calls into the places of one function.
struct Places<'a, 'data> {
    rows: &'a Rows<'data>,
    dwarf: gimli::UnitRef<'a, Reader<'data>>,
    calls: &'a Calls,
    builder: LinesBuilder,
    files: FxHashMap<u32, Option<u32>>,
    /// For each call that was met, its function's name and the place of the call.
    inlined: Vec<Option<(Option<u32>, Option<u32>)>>,
}

impl Places<'_, '_> {
    /// What lacks a line or a name is charged to the call that it was inlined by.
    fn place(&mut self, position: Option<Position>, call: Option<usize>) -> Option<u32> {
        let (name, site) = call.map_or((None, None), |call| self.call(call));
        let inlined = name.zip(site);
        let own =
            position.filter(|_| call.is_none() || inlined.is_some()).and_then(|Position { file, line }| {
                let path = || Some(self.builder.string(&self.rows.path(self.dwarf, file)?));
                let file = (*self.files.entry(file).or_insert_with(path))?;
                Some(self.builder.place(Place { file, line, inlined }))
            });
        own.or(site)
    }

    fn call(&mut self, index: usize) -> (Option<u32>, Option<u32>) {
        if let Some(known) = self.inlined[index] {
            return known;
        }
        let call = &self.calls.list[index];
        let name = call.name.as_deref().map(|name| self.builder.string(name));
        let site = self.place(call.site, call.parent);
        *self.inlined[index].insert((name, site))
    }
}
