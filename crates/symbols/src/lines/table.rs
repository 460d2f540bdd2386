//! The source position of each instruction in one function.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// Calls inlined deeper than this are charged to the call that holds them.
pub(super) const MAX_INLINE_DEPTH: usize = 128;

/// One function's lines and inlined calls. It refers to nothing outside itself, so that it can be cached alone.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct FunctionLines {
    pub strings: Vec<String>,
    pub places: Vec<SourceLocation>,
    /// Sorted pairs of strings: an inlined name with a file in place of its unknown scopes, and the bare name.
    scopeless: Vec<(u32, u32)>,
    /// Sorted offsets into the function, each with the place of the code from there on.
    rows: Vec<(u32, Option<u32>)>,
}

/// A line of source, and the inlined call that it lies in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct SourceLocation {
    /// An index into the strings.
    pub file: u32,
    pub line: u32,
    /// The inlined function's name among the strings, and the earlier place that called it.
    pub inlined: Option<(u32, u32)>,
}

impl FunctionLines {
    /// The index of the place of the instruction at `offset`.
    pub fn place_at(&self, offset: u64) -> Option<u32> {
        self.rows[..self.rows.partition_point(|row| u64::from(row.0) <= offset)].last()?.1
    }

    /// The inlined name with the index `string` without its file, if it has one in place of scopes.
    pub fn bare_name(&self, string: u32) -> Option<&str> {
        let (_, bare) = self.scopeless[self.scopeless.binary_search_by_key(&string, |pair| pair.0).ok()?];
        self.strings.get(bare as usize).map(String::as_str)
    }

    /// Whether every index is in range.
    pub fn is_sound(&self) -> bool {
        let is_string = |index: u32| (index as usize) < self.strings.len();
        self.rows.iter().filter_map(|row| row.1).all(|place| (place as usize) < self.places.len())
            && self.places.iter().zip(0..).all(|(place, index)| {
                is_string(place.file)
                    && place.inlined.is_none_or(|(name, call)| is_string(name) && call < index)
            })
    }
}

#[derive(Default)]
pub(super) struct LinesBuilder {
    lines: FunctionLines,
    strings: FxHashMap<String, u32>,
    places: FxHashMap<SourceLocation, u32>,
}

impl LinesBuilder {
    pub fn string(&mut self, text: &str) -> u32 {
        intern(&mut self.strings, text, || push(&mut self.lines.strings, text.to_owned()))
    }

    /// The string for an inlined function's `bare` name, with the `path` of its source for scopes.
    pub fn scopeless_name(&mut self, path: &str, bare: &str) -> u32 {
        let pair = (self.string(&format!("{}::{bare}", path_tail(path, 1))), self.string(bare));
        self.lines.scopeless.push(pair);
        pair.0
    }

    pub fn place(&mut self, place: SourceLocation) -> u32 {
        *self.places.entry(place).or_insert_with(|| push(&mut self.lines.places, place))
    }

    /// Rows must come in order of offset.
    pub fn row(&mut self, offset: u64, place: Option<u32>) {
        if self.lines.rows.last().and_then(|row| row.1) != place {
            self.lines.rows.push((offset as u32, place));
        }
    }

    pub fn finish(mut self) -> FunctionLines {
        self.lines.scopeless.sort_unstable();
        self.lines.scopeless.dedup();
        self.lines
    }
}

fn push<T>(list: &mut Vec<T>, item: T) -> u32 {
    list.push(item);
    list.len() as u32 - 1
}

/// The value of `text` in `known`, which is made if it is new. Only then is the text copied.
pub(crate) fn intern<T: Copy>(known: &mut FxHashMap<String, T>, text: &str, make: impl FnOnce() -> T) -> T {
    known.get(text).copied().unwrap_or_else(|| *known.entry(text.to_owned()).or_insert(make()))
}

/// The file name in `path`, with as many `folders` before it.
pub(crate) fn path_tail(path: &str, folders: usize) -> &str {
    &path[path.rmatch_indices('/').nth(folders).map_or(0, |(slash, _)| slash + 1)..]
}
