//! Source lines and inlined calls, read one function at a time.

mod cache;
mod dwarf;
mod go;
mod table;

pub(crate) use table::{FunctionLines, SourceLocation, intern};

use crate::debug_files::Origin;
use crate::elf::Elf;
use crate::elf::go::GoFunction;
use cache::Cache;
use dwarf::DebugInfo;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use whycpu_address::LinkAddress;

/// Debug information smaller than this is as quick to read as a cache. Tests of the reader must not see
/// what an earlier build of it read.
const WORTH_CACHING_BYTES: u64 = if cfg!(test) { 1 << 60 } else { 64 << 10 };

/// What has been read of one image's lines.
#[derive(Default)]
pub(crate) struct LineStore {
    functions: FxHashMap<Range<LinkAddress>, Arc<FunctionLines>>,
    cache: Option<Option<Cache>>,
    debug_info: Option<DebugInfo>,
    /// A file that the debug information refers to, and that was not found.
    pub missing: Option<PathBuf>,
}

impl LineStore {
    /// The lines of the function at `bounds`, from Go's table if that has `go_function`, or from DWARF.
    pub fn lines<'a>(
        &mut self,
        bounds: &Range<LinkAddress>,
        go_function: impl FnOnce() -> Option<GoFunction<'a>>,
        dwarf_file: impl FnOnce() -> Option<&'a Arc<Elf>>,
        origin: Option<&Origin>,
    ) -> Arc<FunctionLines> {
        if let Some(lines) = self.functions.get(bounds) {
            return lines.clone();
        }
        // Go's own table says what its DWARF says, and need not be inflated.
        let lines = (go_function().map(|function| go::lines(&function, bounds.start)))
            .filter(|lines| !lines.places.is_empty())
            .or_else(|| Some(self.read_dwarf(dwarf_file()?, origin, &(bounds.start.0..bounds.end.0))));
        self.functions.entry(bounds.clone()).or_insert(Arc::new(lines.unwrap_or_default())).clone()
    }

    /// Keeps the lines that were read for the next run.
    pub fn save(&mut self) {
        if let Some(Some(cache)) = &mut self.cache {
            // Without a cache, the next run is only slower.
            let _ = cache.save();
        }
    }

    fn read_dwarf(&mut self, file: &Arc<Elf>, origin: Option<&Origin>, bounds: &Range<u64>) -> FunctionLines {
        let cache = self.cache.get_or_insert_with(|| {
            let info = &file.section(".debug_info")?.file;
            (info.end - info.start >= WORTH_CACHING_BYTES).then(|| Cache::open(file))?
        });
        if let Some(lines) = cache.as_ref().and_then(|cache| cache.get(bounds)) {
            return lines;
        }
        let debug_info = self.debug_info.get_or_insert_with(|| DebugInfo::open(file, origin));
        let (lines, missing) = debug_info.lines(bounds, origin);
        match (missing, cache) {
            // The file may be there next time.
            (Some(path), _) => self.missing = self.missing.take().or(Some(path)),
            (None, Some(cache)) => cache.add(bounds, &lines),
            (None, None) => {}
        }
        lines
    }
}
