//! Reads a function's lines from DWARF.
//!
//! Only the units that hold the function are parsed. libc has four thousand, and a short run needs a hundred.
//!
//! The addr2line crate parses the header of every unit first, and keeps them all. With version 0.27 in this
//! module's place and libc6-dbg installed, the lines for `whycpu exact -- /bin/true` took 252 million instructions,
//! 64 ms and 39 MB, against 156 million, 47 ms and 20 MB. Those for `python3 -c pass` took 55 MB against 32, and for
//! C++ with split DWARF or `dwz` 26 to 35% more instructions. It was no cheaper on Rust. It also gives only the
//! bare name of a C++ function with internal linkage, such as `operator()` for each lambda.

mod calls;
mod die;
mod entries;
mod mangle;
mod names;
mod rows;
mod scopes;
mod signature;
mod spans;
mod split;
mod units;

use super::signature::Signature;
use super::table::{FunctionLines, LinesBuilder, SourceLocation};
use crate::debug_files::Origin;
use crate::elf::Elf;
use crate::elf::Reader;
use calls::InlinedCalls;
use gimli::{DwarfSections, LittleEndian, SectionId};
use names::{Names, SymbolAt};
use rows::{FileLine, Rows};
use rustc_hash::FxHashMap;
use split::{Search, SplitFiles, SplitUnits};
use std::borrow::Cow;
use std::convert::Infallible;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use units::{CompileUnit, Units};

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

/// The bytes that one file's DWARF is read from.
struct Files {
    main: Inflated,
    /// The error is the name of one that is missing.
    supplement: Result<Option<Inflated>, PathBuf>,
    split: SplitFiles,
}

struct Parser<'a> {
    units: Units<'a>,
    names: Names,
    split: SplitUnits<'a>,
}

self_cell::self_cell!(
    /// The parser of one file's DWARF, with the bytes that it reads.
    pub(super) struct DebugInfo {
        owner: Files,
        #[not_covariant]
        dependent: Parser,
    }
);

impl DebugInfo {
    pub fn open(file: &Arc<Elf>, origin: Option<&Origin>, with_locations: bool) -> Self {
        let inflate = |file| inflate(file, with_locations);
        let code = file.layout.sections.iter().filter(|section| section.is_code);
        let lowest_code = code.map(|section| section.addresses.start.0).min().unwrap_or(0);
        let supplement = origin.map_or(Ok(None), |origin| Ok(origin.supplement(file)?.map(inflate)));
        Self::new(Files { main: inflate(file.clone()), supplement, split: SplitFiles::default() }, |files| {
            let supplement = files.supplement.iter().flatten().map(Inflated::borrow_dependent).next();
            let sections = files.main.borrow_dependent();
            let dwarf = sections.borrow_with_sup(supplement, |bytes| Reader::new(bytes, LittleEndian));
            Parser {
                units: Units::new(dwarf, lowest_code),
                names: Names::default(),
                split: SplitUnits::default(),
            }
        })
    }

    /// The signature of the function that starts at `entry`.
    pub fn signature(&mut self, entry: u64, is_clone: bool, origin: Option<&Origin>) -> Option<Signature> {
        self.with_dependent_mut(|files, Parser { units, split, .. }| {
            let search =
                origin.map(|origin| Search { origin, debug: files.main.borrow_owner(), files: &files.split });
            units.holding(&(entry..entry.saturating_add(1))).into_iter().find_map(|unit| {
                match search.as_ref().and_then(|search| split.of(search, units, &unit)) {
                    None => signature::read(units, &unit, entry, is_clone),
                    Some(split) => split
                        .as_mut()
                        .ok()
                        .and_then(|(units, unit, _)| signature::read(units, unit, entry, is_clone)),
                }
            })
        })
    }

    /// The lines within `bounds`, and the name of any file for want of which they lack inlined calls.
    pub fn lines(
        &mut self,
        bounds: &Range<u64>,
        origin: Option<&Origin>,
        symbol_at: SymbolAt,
    ) -> (FunctionLines, Option<PathBuf>) {
        self.with_dependent_mut(|files, Parser { units, names, split }| {
            let file = files.main.borrow_owner();
            if units.parsed_bytes > MAX_RESIDENT_BYTES {
                units.parsed_bytes = 0;
                file.release();
            }
            let mut missing = files.supplement.as_ref().err().cloned();
            // A linker that folds identical functions leaves several units that claim the same code.
            let mut found = units.holding(bounds).into_iter().map(|unit| {
                let search = origin.map(|origin| Search { origin, debug: file, files: &files.split });
                let calls = match search.and_then(|search| split.of(&search, units, &unit)) {
                    None => InlinedCalls::within(units, names, &unit, bounds, symbol_at),
                    Some(Ok((units, unit, names))) => {
                        InlinedCalls::within(units, names, unit, bounds, symbol_at)
                    }
                    Some(Err(path)) => {
                        missing = Some(path.clone());
                        InlinedCalls::default()
                    }
                };
                read(units, &unit, &calls, bounds)
            });
            (found.find(|lines| !lines.places.is_empty()).unwrap_or_default(), missing)
        })
    }
}

fn inflate(file: Arc<Elf>, with_locations: bool) -> Inflated {
    use SectionId::*;
    let is_needed = |id| {
        matches!(id, DebugAbbrev | DebugAddr | DebugAranges | DebugInfo | DebugLine | DebugLineStr)
            || matches!(id, DebugRanges | DebugRngLists | DebugStr | DebugStrOffsets)
            || with_locations && matches!(id, DebugLoc | DebugLocLists)
    };
    Inflated::new(file, |file| {
        let load =
            |id| Ok::<_, Infallible>(if is_needed(id) { file.contents(id.name()) } else { Cow::default() });
        let Ok(sections) = DwarfSections::load(load);
        file.release();
        sections
    })
}

fn read<'a>(
    units: &Units<'a>,
    unit: &CompileUnit<'a>,
    calls: &InlinedCalls,
    bounds: &Range<u64>,
) -> FunctionLines {
    let positions = unit.rows(units).within(bounds);
    // Positions and inlined calls change at separate addresses; either starts a row.
    let innermost = calls.innermost();
    let mut edges: Vec<u64> =
        positions.iter().map(|run| run.0).chain(innermost.iter().map(|run| run.0)).collect();
    edges.sort_unstable();
    edges.dedup();

    let runs = edges
        .iter()
        .map(|&address| (address, value_from(&positions, address), value_from(&innermost, address)));
    let mut places = Places {
        source_files: calls.source_files(runs.clone().filter_map(|(_, position, call)| call.zip(position))),
        rows: unit.rows(units),
        dwarf: unit.reader(units),
        calls,
        builder: LinesBuilder::default(),
        files: FxHashMap::default(),
        inlined: vec![None; calls.list.len()],
    };
    for (address, position, call) in runs {
        let place = places.place(position, call);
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
    calls: &'a InlinedCalls,
    /// See [`InlinedCalls::source_files`].
    source_files: Vec<Option<u32>>,
    builder: LinesBuilder,
    files: FxHashMap<u32, Option<u32>>,
    /// For each call that was met, its function's name and the place of the call.
    inlined: Vec<Option<(Option<u32>, Option<u32>)>>,
}

impl Places<'_, '_> {
    /// What lacks a line or a name is charged to the call that it was inlined by.
    fn place(&mut self, position: Option<FileLine>, call: Option<usize>) -> Option<u32> {
        let (name, site) = call.map_or((None, None), |call| self.call(call));
        let inlined = name.zip(site);
        let own =
            position.filter(|_| call.is_none() || inlined.is_some()).and_then(|FileLine { file, line }| {
                let path = || Some(self.builder.string(&self.rows.path(self.dwarf, file)?));
                let file = (*self.files.entry(file).or_insert_with(path))?;
                Some(self.builder.place(SourceLocation { file, line, inlined }))
            });
        own.or(site)
    }

    fn call(&mut self, index: usize) -> (Option<u32>, Option<u32>) {
        if let Some(known) = self.inlined[index] {
            return known;
        }
        let call = &self.calls.list[index];
        let name = call.name.as_ref().map(|name| {
            let file = self.source_files.get(index).copied().flatten().filter(|_| name.lacks_scope);
            match file.and_then(|file| self.rows.path(self.dwarf, file)) {
                Some(path) => self.builder.scopeless_name(&path, &name.text),
                None => self.builder.string(&name.text),
            }
        });
        let site = self.place(call.site, call.parent);
        *self.inlined[index].insert((name, site))
    }
}
