//! Reads a function's lines from DWARF.

use super::table::{FunctionLines, LinesBuilder, MAX_INLINE_DEPTH, Place};
use crate::call_frames::Reader;
use crate::demangle;
use crate::elf::Elf;
use gimli::{DwarfSections, LittleEndian, SectionId};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

type Context<'a> = addr2line::Context<Reader<'a>>;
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
        dependent: Context,
    }
);

impl DebugInfo {
    pub fn open(file: &Arc<Elf>, supplement: Option<Elf>) -> Option<Self> {
        let files = (inflate(file.clone()), supplement.map(Arc::new).map(inflate));
        Self::try_new(files, |(file, supplement)| {
            let supplement = supplement.as_ref().map(Inflated::borrow_dependent);
            let mut dwarf =
                file.borrow_dependent().borrow_with_sup(supplement, |bytes| Reader::new(bytes, LittleEndian));
            dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
            Context::from_dwarf(dwarf)
        })
        .ok()
    }

    pub fn lines(&self, bounds: &Range<u64>) -> FunctionLines {
        self.with_dependent(|_, context| {
            let mut walk = Walk {
                context,
                builder: LinesBuilder::default(),
                strings: FxHashMap::default(),
                frames: Vec::new(),
            };
            // Line numbers and inlined calls change at separate addresses; either starts a row.
            let mut edges = vec![bounds.start, bounds.end];
            for (start, size, _) in
                context.find_location_range(bounds.start, bounds.end).into_iter().flatten()
            {
                edges.extend(
                    [start, start.saturating_add(size)].into_iter().filter(|edge| bounds.contains(edge)),
                );
            }
            edges.sort_unstable();
            edges.dedup();
            for run in edges.windows(2) {
                walk.add_rows(run[0]..run[1], bounds.start);
            }
            walk.builder.finish()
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
        sections
    })
}

struct Walk<'a, 'data> {
    context: &'a Context<'data>,
    builder: LinesBuilder,
    /// By where a path or raw name lies in memory, which spares hashing and demangling it at each row.
    strings: FxHashMap<*const [u8], u32>,
    frames: Vec<addr2line::Frame<'a, Reader<'data>>>,
}

impl Walk<'_, '_> {
    /// Adds one line's run of code, and bisects for the points in it where the inlined calls change.
    fn add_rows(&mut self, mut run: Range<u64>, base: u64) {
        let last = self.place(run.end - 1);
        loop {
            let first = self.place(run.start);
            self.builder.row(run.start - base, first);
            let (mut same, mut different) = (run.start, run.end - 1);
            if first == last || same == different {
                return;
            }
            while different - same > 1 {
                let middle = same.midpoint(different);
                *(if self.place(middle) == first { &mut same } else { &mut different }) = middle;
            }
            run.start = different;
        }
    }

    fn place(&mut self, address: u64) -> Option<u32> {
        let mut frames = self.context.find_frames(address).skip_all_loads().ok()?;
        self.frames.clear();
        self.frames.extend(std::iter::from_fn(|| frames.next().ok()?));
        self.frames.drain(..self.frames.len().saturating_sub(MAX_INLINE_DEPTH));
        let mut call = None;
        while let Some(frame) = self.frames.pop() {
            let Some(addr2line::Location { file: Some(path), line: Some(line @ 1..), .. }) = frame.location
            else {
                break;
            };
            let inlined = match (call, frame.function) {
                (None, _) => None,
                (Some(call), Some(function)) => Some((self.string(function.name.slice(), demangle), call)),
                (Some(_), None) => break,
            };
            let file = self.string(path.as_bytes(), str::to_owned);
            call = Some(self.builder.place(Place { file, line, inlined }));
        }
        call
    }

    fn string(&mut self, raw: &[u8], convert: fn(&str) -> String) -> u32 {
        *self
            .strings
            .entry(raw)
            .or_insert_with(|| self.builder.string(convert(&String::from_utf8_lossy(raw))))
    }
}
