//! Reads the strings that a thread does not dare to, and tells it which pages are safe from then on.

use super::CacheThread;
use crate::accounting::ThreadProfiler;
use crate::code::TEXT_BYTES;
use std::sync::atomic::Ordering::Relaxed;
use whycpu_linux::process::read_stack;
use whycpu_translator::layout::{
    ANCHOR, LOGGED_TEXT_BYTES, READABLE_PAGES, READABLE_PAGES_BYTES, TEXT, TEXT_IS_WANTED, readable_page,
};

const _: () = assert!(TEXT_BYTES == LOGGED_TEXT_BYTES);

impl CacheThread {
    /// Reads the string that the thread waits for, if it does. Its log must have been read.
    pub fn supply_text(&mut self, profiler: &mut ThreadProfiler) {
        let (Some(tid), Some(recorder)) = (self.tid, &mut profiler.calls.recorder) else { return };
        if self.area.half(TEXT_IS_WANTED).swap(0, Relaxed) == 0 {
            return;
        }
        let (address, mut buffer) = (self.area.get(TEXT), [0; TEXT_BYTES]);
        let text = read_stack(tid, address, &mut buffer);
        recorder.values.text(text);
        for offset in text.len().checked_sub(1).into_iter().flat_map(|last| [0, last]) {
            let (field, entry) = readable_page(address.wrapping_add(offset as u64));
            self.area.set(field, entry);
            self.knows_readable_pages = true;
        }
    }

    /// For when memory may have been taken from the process.
    pub fn forget_readable_pages(&mut self) {
        if std::mem::take(&mut self.knows_readable_pages) {
            let start = ANCHOR + READABLE_PAGES as usize;
            let _ = self.area.memory.discard(start..start + READABLE_PAGES_BYTES);
        }
    }
}
