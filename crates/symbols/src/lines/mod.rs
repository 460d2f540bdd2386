//! Source lines and inlined calls, read one function at a time.

mod cache;
mod dwarf;
mod go;
pub(crate) mod signature;
mod table;

pub(crate) use table::{FunctionLines, SourceLocation, intern, path_tail};

use crate::debug_files::Origin;
use crate::elf::Elf;
use crate::elf::go::GoFunction;
use cache::Cache;
use dwarf::DebugInfo;
use rustc_hash::FxHashMap;
use signature::Signature;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use whycpu_address::LinkAddress;

/// Debug information smaller than this is as quick to read as a cache. Tests of the reader must not see
/// what an earlier build of it read.
const WORTH_CACHING_BYTES: u64 = if cfg!(test) { 1 << 60 } else { 64 << 10 };

/// What the readers of lines need of an image. Each is asked for only when it is needed.
pub(crate) trait LineSource {
    /// The function at `address` in Go's own table.
    fn go_function(&self, address: LinkAddress) -> Option<GoFunction<'_>>;
    /// The image or its debug file, whichever has DWARF's lines.
    fn dwarf_file(&self) -> Option<&Arc<Elf>>;
    /// Where further debug files are sought.
    fn origin(&self) -> Option<&Origin>;
    /// The demangled name of the function that the code at `address` is a part or a clone of.
    fn symbol_at(&self, address: LinkAddress) -> Option<String>;
}

/// What has been read of one image's lines.
#[derive(Default)]
pub(crate) struct LineStore {
    functions: FxHashMap<Range<LinkAddress>, Arc<FunctionLines>>,
    cache: Option<Option<Cache>>,
    debug_info: Option<DebugInfo>,
    /// The same with the locations of variables, which only signatures need.
    with_locations: Option<DebugInfo>,
    /// A file that the debug information refers to, and that was not found.
    pub missing: Option<PathBuf>,
}

impl LineStore {
    /// The lines of the function at `bounds`.
    pub fn lines(&mut self, image: &impl LineSource, bounds: &Range<LinkAddress>) -> Arc<FunctionLines> {
        if let Some(lines) = self.functions.get(bounds) {
            return lines.clone();
        }
        // Go's own table says what its DWARF says, and need not be inflated.
        let lines = (image.go_function(bounds.start).map(|function| go::lines(&function, bounds.start)))
            .filter(|lines| !lines.places.is_empty())
            .or_else(|| Some(self.read_dwarf(image, image.dwarf_file()?, &(bounds.start.0..bounds.end.0))));
        self.functions.entry(bounds.clone()).or_insert(Arc::new(lines.unwrap_or_default())).clone()
    }

    /// The signature of the function that starts at `entry`. It `is_clone` if its symbol says that it was changed.
    pub fn signature(
        &mut self,
        image: &impl LineSource,
        entry: LinkAddress,
        is_clone: bool,
    ) -> Option<Signature> {
        let file = image.dwarf_file()?;
        let debug_info =
            self.with_locations.get_or_insert_with(|| DebugInfo::open(file, image.origin(), true));
        debug_info.signature(entry.0, is_clone, image.origin())
    }

    /// Keeps the lines that were read for the next run.
    pub fn save(&mut self) {
        if let Some(Some(cache)) = &mut self.cache {
            // Without a cache, the next run is only slower.
            let _ = cache.save();
        }
    }

    fn read_dwarf(&mut self, image: &impl LineSource, file: &Arc<Elf>, bounds: &Range<u64>) -> FunctionLines {
        let cache = self.cache.get_or_insert_with(|| {
            let info = &file.section(".debug_info")?.file;
            (info.end - info.start >= WORTH_CACHING_BYTES).then(|| Cache::open(file))?
        });
        if let Some(lines) = cache.as_ref().and_then(|cache| cache.get(bounds)) {
            return lines;
        }
        let debug_info = self.debug_info.get_or_insert_with(|| DebugInfo::open(file, image.origin(), false));
        let (lines, missing) =
            debug_info.lines(bounds, image.origin(), &|address| image.symbol_at(LinkAddress(address)));
        match (missing, cache) {
            // The file may be there next time.
            (Some(path), _) => self.missing = self.missing.take().or(Some(path)),
            (None, Some(cache)) => cache.add(bounds, &lines),
            (None, None) => {}
        }
        lines
    }
}
