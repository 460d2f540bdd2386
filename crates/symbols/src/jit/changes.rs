//! Notices that other code has taken a function's place, whether or not the runtime says so.

use super::functions::When;
use rustc_hash::FxHashMap;
use std::ops::Range;
use whycpu_address::RunAddress;
use whycpu_os::clock::monotonic_ns;
use whycpu_os::process::ReadMemory;

/// Code is compared in aligned blocks of this size.
const BLOCK_BYTES: u64 = 64;
/// The comparing starts afresh at this many, so that memory stays flat in a long run.
const MAX_BLOCKS: usize = 1 << 17;
const MAX_CHANGES_OF_BLOCK: usize = 16;

/// The blocks of generated code that have been seen to run.
#[derive(Debug, Default)]
pub(super) struct Changes {
    blocks: FxHashMap<u64, Block>,
    pub count: u64,
}

#[derive(Debug)]
struct Block {
    bytes: [u8; BLOCK_BYTES as usize],
    seen_ns: u64,
    changes: Vec<(When, Difference)>,
}

/// How two copies of a block differ, with a bit for each byte.
#[derive(Clone, Copy, Debug)]
struct Difference {
    start: RunAddress,
    changed: u64,
    /// The bytes that are padding in both.
    unused: u64,
}

impl Difference {
    /// `old` and `new` lie at `start`, and are no longer than a block.
    fn between(start: RunAddress, old: &[u8], new: &[u8]) -> Self {
        let mut difference = Self { start, changed: 0, unused: 0 };
        for (index, (old, new)) in old.iter().zip(new).enumerate() {
            difference.changed |= u64::from(old != new) << index;
            difference.unused |= u64::from(old == new && matches!(old, 0 | 0x90 | 0xcc)) << index;
        }
        difference
    }

    /// Whether most of the code within `bounds` changed. A runtime also patches calls and constants in place.
    fn replaces(&self, bounds: &Range<RunAddress>) -> bool {
        let below = |address: RunAddress| match address.0.saturating_sub(self.start.0) {
            BLOCK_BYTES.. => u64::MAX,
            count => (1 << count) - 1,
        };
        let used = below(bounds.end) & !below(bounds.start) & !self.unused;
        2 * (self.changed & used).count_ones() > used.count_ones()
    }
}

/// The part of `bounds` that lies in the block of `address`.
pub(super) fn block_within(address: RunAddress, bounds: &Range<RunAddress>) -> Range<RunAddress> {
    let start = address - address.0 % BLOCK_BYTES;
    start.max(bounds.start)..start.saturating_add(BLOCK_BYTES).min(bounds.end)
}

impl Changes {
    /// Reads the block of `address`, unless it has been read since `since_ns`. Tells whether it did.
    pub fn look(&mut self, memory: &dyn ReadMemory, address: RunAddress, since_ns: u64) -> bool {
        let key = address.0 / BLOCK_BYTES;
        if self.blocks.get(&key).is_some_and(|block| block.seen_ns >= since_ns) {
            return false;
        }
        let Some(bytes) = memory.array(RunAddress(key * BLOCK_BYTES)) else { return false };
        if self.blocks.len() >= MAX_BLOCKS {
            self.blocks.clear();
        }
        let seen_ns = monotonic_ns();
        let block = self.blocks.entry(key).or_insert(Block { bytes, seen_ns, changes: Vec::new() });
        if block.bytes != bytes {
            if block.changes.len() == MAX_CHANGES_OF_BLOCK {
                block.changes.remove(0);
            }
            let when = When { earliest_ns: block.seen_ns, latest_ns: seen_ns };
            block
                .changes
                .push((when, Difference::between(RunAddress(key * BLOCK_BYTES), &block.bytes, &bytes)));
            self.count += 1;
        }
        (block.bytes, block.seen_ns) = (bytes, seen_ns);
        true
    }

    /// The times at which the code around `address`, as far as it lies in `bounds`, was replaced.
    pub fn replacements(
        &self,
        address: RunAddress,
        bounds: &Range<RunAddress>,
    ) -> impl Iterator<Item = When> {
        let changes =
            self.blocks.get(&(address.0 / BLOCK_BYTES)).into_iter().flat_map(|block| &block.changes);
        changes.filter(|(_, difference)| difference.replaces(bounds)).map(|&(when, _)| when)
    }

    /// Whether other code than `expected` was last seen in `part`, which lies within one block.
    pub fn contradicts(&self, part: &Range<RunAddress>, expected: &[u8]) -> bool {
        self.blocks.get(&(part.start.0 / BLOCK_BYTES)).is_some_and(|block| {
            let seen = &block.bytes[(part.start.0 % BLOCK_BYTES) as usize..];
            Difference::between(part.start, expected, seen).replaces(part)
        })
    }
}
