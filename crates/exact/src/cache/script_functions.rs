//! The table in which translated code looks up the function that an interpreter's frame runs.

use std::io;
use std::sync::atomic::Ordering::{Relaxed, Release};
use whycpu_linux::shared::{Shared, SharedFile};
use whycpu_translator::SiteId;
use whycpu_translator::layout::{
    CODE_BYTES, SCRIPT_ENTRY_BYTES, SCRIPT_FUNCTIONS, SCRIPT_FUNCTIONS_BYTES, SCRIPT_WAYS, script_set,
};

pub struct ScriptFunctions {
    memory: Shared,
    /// How many entries have been replaced, which chooses the next.
    replaced: usize,
}

impl ScriptFunctions {
    pub fn new(file: &SharedFile) -> io::Result<Self> {
        let start = CODE_BYTES + SCRIPT_FUNCTIONS;
        Ok(Self { memory: file.map(start..start + SCRIPT_FUNCTIONS_BYTES)?, replaced: 0 })
    }

    /// Makes `key` stand for the function of `site`.
    pub fn insert(&mut self, key: u64, site: SiteId) {
        let entry_of = |way| script_set(key) + way % SCRIPT_WAYS * SCRIPT_ENTRY_BYTES;
        let free = (0..SCRIPT_WAYS).map(entry_of).find(|&entry| self.memory.word(entry).load(Relaxed) == 0);
        self.replaced += usize::from(free.is_none());
        let entry = free.unwrap_or(entry_of(self.replaced));
        // Without the GIL, other threads may be searching.
        self.memory.word(entry).store(0, Release);
        self.memory.word(entry + 8).store(site.into(), Release);
        self.memory.word(entry).store(key.wrapping_neg(), Release);
    }

    /// Empties it, since the sites are gone.
    pub fn clear(&self) -> io::Result<()> {
        self.memory.discard(0..SCRIPT_FUNCTIONS_BYTES)
    }
}
