//! Maintains the table for indirect-branch lookup. Each of its entries leads to a chain of entry stubs, which
//! compare the branch's target with their own, and the last of those to the routine that reports a miss.

use super::links::patch;
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering;
use whycpu_address::RunAddress;
use whycpu_linux::shared::Shared;
use whycpu_translator::layout::{ROUTINES, lookup_entry};
use whycpu_translator::{CacheOffset, Rel32};

/// The routine that ends every chain.
const MISS: CacheOffset = ROUTINES;

struct ChainedStub {
    address: RunAddress,
    start: CacheOffset,
    /// Its jump to the stub that is tried next.
    next: Rel32,
}

/// The chains, by their entries in the table. The last stub of each is tried first.
#[derive(Default)]
pub struct LookupChains(FxHashMap<CacheOffset, Vec<ChainedStub>>);

impl LookupChains {
    /// The entry stub of `address` for branches with `tag`.
    pub fn find(&self, tag: u32, address: RunAddress) -> Option<CacheOffset> {
        let chain = self.0.get(&lookup_entry(tag, address))?;
        chain.iter().find(|stub| stub.address == address).map(|stub| stub.start)
    }

    /// Puts the entry stub at `start` first in its chain, in place of any other for `address`.
    pub fn add(&mut self, memory: &Shared, tag: u32, address: RunAddress, start: CacheOffset, next: Rel32) {
        self.remove(memory, tag, address);
        let entry = lookup_entry(tag, address);
        let chain = self.0.entry(entry).or_default();
        patch(memory, next, chain.last().map_or(MISS, |stub| stub.start));
        chain.push(ChainedStub { address, start, next });
        set_head(memory, entry, start);
    }

    pub fn remove(&mut self, memory: &Shared, tag: u32, address: RunAddress) {
        let entry = lookup_entry(tag, address);
        let Some(chain) = self.0.get_mut(&entry) else { return };
        let Some(position) = chain.iter().position(|stub| stub.address == address) else { return };
        chain.remove(position);
        let after = position.checked_sub(1).map_or(MISS, |after| chain[after].start);
        match chain.get(position) {
            Some(before) => patch(memory, before.next, after),
            None => set_head(memory, entry, after),
        }
    }

    /// Enters every chain into a blank table.
    pub fn fill_table(&self, memory: &Shared) {
        for (&entry, chain) in &self.0 {
            chain.last().inspect(|stub| set_head(memory, entry, stub.start));
        }
    }
}

fn set_head(memory: &Shared, entry: CacheOffset, head: CacheOffset) {
    memory.half_word(entry as usize).store(head - ROUTINES, Ordering::Release);
}
