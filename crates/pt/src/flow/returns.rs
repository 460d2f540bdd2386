//! The return addresses that the processor remembers, so that a return to one takes a single bit.

use crate::RETURN_STACK_DEPTH as DEPTH;

/// Stands for a block that has to be looked up by its address.
pub(super) const UNKNOWN_BLOCK: u32 = u32::MAX;

#[derive(Clone, Debug)]
pub(super) struct ReturnStack {
    /// A ring of addresses, each with the block whose call left it.
    entries: [(u64, u32); DEPTH],
    top: usize,
    len: usize,
    /// `Some` until the previous chunk's stack is known: how many of its entries this chunk has popped.
    popped_below: Option<usize>,
}

impl ReturnStack {
    pub fn new(has_earlier_chunk: bool) -> Self {
        Self {
            entries: [(0, UNKNOWN_BLOCK); DEPTH],
            top: 0,
            len: 0,
            popped_below: has_earlier_chunk.then_some(0),
        }
    }

    #[inline]
    pub fn push(&mut self, address: u64, block: u32) {
        self.top = (self.top + 1) % DEPTH;
        self.entries[self.top] = (address, block);
        self.len = DEPTH.min(self.len + 1);
    }

    #[inline]
    pub fn pop(&mut self) -> Option<(u64, u32)> {
        if self.len == 0 {
            self.popped_below = self.popped_below.map(|popped| popped + 1);
            return None;
        }
        let entry = self.entries[self.top % DEPTH];
        (self.top, self.len) = ((self.top + DEPTH - 1) % DEPTH, self.len - 1);
        Some(entry)
    }

    /// Whether the next entry is one of an earlier chunk, which [`Self::rest_on`] has yet to supply.
    #[inline]
    pub fn needs_earlier(&self) -> bool {
        self.len == 0 && self.popped_below.is_some()
    }

    /// Pops up to and including `address`, or everything if it is not there.
    pub fn unwind_to(&mut self, address: u64) {
        if !std::iter::from_fn(|| self.pop()).any(|entry| entry.0 == address) {
            self.clear();
        }
    }

    pub fn clear(&mut self) {
        (self.len, self.popped_below) = (0, None);
    }

    /// Drops the cached block ids, which hold only in one graph and one address space.
    pub fn forget_blocks(&mut self) {
        self.entries.iter_mut().for_each(|entry| entry.1 = UNKNOWN_BLOCK);
    }

    /// Puts the stack that the previous chunk ended with below this chunk's entries.
    pub fn rest_on(&mut self, mut earlier: Self) {
        let Some(popped) = self.popped_below else { return };
        (0..popped.min(DEPTH)).for_each(|_| _ = earlier.pop());
        for age in (0..self.len).rev() {
            earlier.push(self.entries[(self.top + DEPTH - age) % DEPTH].0, UNKNOWN_BLOCK);
        }
        *self = Self { popped_below: None, ..earlier };
    }
}
