//! Source lines and inlined calls, read one function at a time.

mod cache;
mod dwarf;
mod go;
mod preparer;
mod table;

pub use preparer::Preparer;
pub(crate) use table::{FunctionLines, Place};

use crate::Image;
use crate::elf::Elf;
use cache::Cache;
use dwarf::DebugInfo;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, MutexGuard, PoisonError};

/// Debug information smaller than this is as quick to read as a cache. Tests of the reader must not see
/// what an earlier build of it read.
const WORTH_CACHING_BYTES: u64 = if cfg!(test) { 1 << 60 } else { 64 << 10 };

/// What has been read of one image's lines.
#[derive(Default)]
pub(crate) struct LineStore {
    functions: FxHashMap<Range<u64>, Arc<FunctionLines>>,
    cache: Option<Option<Cache>>,
    debug_info: Option<DebugInfo>,
    /// A file that the debug information refers to, and that was not found.
    missing: Option<PathBuf>,
}

impl Image {
    /// The source file and line of `address`, inside the innermost inlined function.
    pub fn line(&self, address: u64) -> Option<(String, u32)> {
        let (bounds, lines) = self.lines_at(address)?;
        let place = lines.places[lines.place_at(address.wrapping_sub(bounds.start))? as usize];
        Some((lines.strings[place.file as usize].clone(), place.line))
    }

    /// The bounds of the code around `address`, and its lines. `None` if the image has no lines at all.
    pub(crate) fn lines_at(&self, address: u64) -> Option<(Range<u64>, Arc<FunctionLines>)> {
        if !self.is_go() && self.file_with_lines().is_none() {
            return None;
        }
        let bounds = self.named_bounds(address).unwrap_or(address..address.saturating_add(1));
        let mut store = self.line_store();
        if let Some(lines) = store.functions.get(&bounds) {
            return Some((bounds, lines.clone()));
        }
        // Go's own table says what its DWARF says, and need not be inflated.
        let lines = (self.go().and_then(|table| table.function_at(address)))
            .map(|function| go::lines(&function, bounds.start))
            .filter(|lines| !lines.places.is_empty())
            .or_else(|| Some(store.read(self, self.file_with_lines()?, &bounds)));
        let lines = Arc::new(lines.unwrap_or_default());
        store.functions.insert(bounds.clone(), lines.clone());
        Some((bounds, lines))
    }

    /// Keeps the lines that were read for the next run.
    pub(crate) fn save_lines(&self) {
        if let Some(Some(cache)) = &mut self.line_store().cache {
            // Without a cache, the next run is only slower.
            let _ = cache.save();
        }
    }

    /// A sentence that tells what the lines read so far lack, and why.
    pub(crate) fn missing_lines(&self) -> Option<String> {
        Some(format!(
            "Inlined functions of {} are not shown: part of its debug information is in {}, which is missing or of \
             another build.",
            self.module_name(),
            self.line_store().missing.as_ref()?.display()
        ))
    }

    fn line_store(&self) -> MutexGuard<'_, LineStore> {
        self.lines.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn file_with_lines(&self) -> Option<&Arc<Elf>> {
        let has_lines = |file: &&Arc<Elf>| file.section(".debug_line").is_some();
        Some(self.elf()).filter(has_lines).or_else(|| self.debug_file().filter(has_lines))
    }
}

impl LineStore {
    fn read(&mut self, image: &Image, file: &Arc<Elf>, bounds: &Range<u64>) -> FunctionLines {
        let cache = self.cache.get_or_insert_with(|| {
            let info = &file.section(".debug_info")?.file;
            (info.end - info.start >= WORTH_CACHING_BYTES).then(|| Cache::open(file))?
        });
        if let Some(lines) = cache.as_ref().and_then(|cache| cache.get(bounds)) {
            return lines;
        }
        let debug_info = self.debug_info.get_or_insert_with(|| DebugInfo::open(file, image.origin()));
        let (lines, missing) = debug_info.lines(bounds, image.origin());
        match (missing, cache) {
            // The file may be there next time.
            (Some(path), _) => self.missing = self.missing.take().or(Some(path)),
            (None, Some(cache)) => cache.add(bounds, &lines),
            (None, None) => {}
        }
        lines
    }
}
