//! A slot's memory, as translated code sees it through `r11`.

use super::layout::ANCHOR;
use std::sync::atomic::Ordering::{Acquire, Release};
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
