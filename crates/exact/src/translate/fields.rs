//! A slot's memory, as translated code sees it through `r11`.

use super::layout::{ANCHOR, COUNTERS, FIRST_FRAME, FRAME_BYTES, HITS, LAST_FRAME, TOP};
use super::region::Meter;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use whycpu_linux::shared::Shared;

pub struct Fields {
    pub memory: Shared,
    /// Where the slot starts in the target.
    pub start: u64,
}

impl Fields {
    /// What `r11` holds.
    pub fn anchor(&self) -> u64 {
        self.start + ANCHOR as u64
    }

    /// The innermost frame of a thread that stands still.
    pub fn top(&self) -> i32 {
        (self.get(TOP).wrapping_sub(self.anchor()) as i32).clamp(FIRST_FRAME, LAST_FRAME) & -FRAME_BYTES
    }

    /// For a site, this leaves out the calls that are still in nodes.
    #[inline]
    pub fn meter(&self, meter: Meter) -> u64 {
        let (table, number) = match meter {
            Meter::Counter(counter) => (COUNTERS, counter),
            Meter::Site(site) => (HITS, site),
        };
        self.memory.word(table + 8 * number as usize).load(Relaxed)
    }

    pub fn set_top(&self, frame: i32) {
        self.set(TOP, self.anchor().wrapping_add_signed(frame.into()));
    }

    #[inline]
    pub fn word(&self, field: i32) -> &AtomicU64 {
        self.memory.word(ANCHOR.wrapping_add_signed(field as isize))
    }

    #[inline]
    pub fn half(&self, field: i32) -> &AtomicU32 {
        self.memory.half_word(ANCHOR.wrapping_add_signed(field as isize))
    }

    #[inline]
    pub fn get(&self, field: i32) -> u64 {
        self.word(field).load(Acquire)
    }

    #[inline]
    pub fn set(&self, field: i32, value: u64) {
        self.word(field).store(value, Release);
    }
}
