//! Keeps what has been read of code, for as long as the collector leaves that code in its place.

use super::heap::{Fingerprint, Heap};
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

/// A cache starts afresh at this size, so that memory stays flat in a long run.
const MAX_BYTES: usize = 8 << 20;
/// What an entry takes besides its tables, roughly.
const ENTRY_BYTES: usize = 512;
/// Code that has gone is believed to be what a sample ran, if it was there this many batches ago.
const RECENT_BATCHES: u64 = 2;

/// Something that has just been read.
pub(super) struct Reading<T> {
    pub value: T,
    pub addresses: Range<u64>,
    pub fingerprint: Fingerprint,
    /// The size of the tables in `value`.
    pub bytes: usize,
}

struct Entry<T> {
    value: Rc<T>,
    end: u64,
    fingerprint: Fingerprint,
    /// The batches in which it was read, and last found in its place.
    read: u64,
    checked: u64,
}

/// Values by the addresses that they describe. No two overlap.
pub(super) struct Cache<T> {
    entries: BTreeMap<u64, Entry<T>>,
    bytes: usize,
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), bytes: 0 }
    }
}

impl<T> Cache<T> {
    /// What lay at `address` for a sample of `batch`. It is checked once in each batch, and `read` if need be.
    pub fn at(
        &mut self,
        heap: &Heap,
        batch: u64,
        address: u64,
        read: impl FnOnce() -> Option<Reading<T>>,
    ) -> Option<Rc<T>> {
        let known = self.entries.range_mut(..=address).next_back().filter(|(_, entry)| address < entry.end);
        let mut recent = None;
        if let Some((_, entry)) = known {
            if entry.checked == batch || entry.fingerprint.holds(heap) || heap.is_gone() {
                entry.checked = batch;
                return Some(Rc::clone(&entry.value));
            }
            recent = (batch - entry.checked <= RECENT_BATCHES).then(|| Rc::clone(&entry.value));
        }
        read().map(|reading| self.insert(batch, reading)).or(recent)
    }

    /// What was last found to begin at `start`, unchecked.
    pub fn get(&self, start: u64) -> Option<&T> {
        self.entries.get(&start).map(|entry| &*entry.value)
    }

    /// Whether what begins at `start` was first read in `batch`, and so may be younger than that batch's samples.
    pub fn is_new(&self, start: u64, batch: u64) -> bool {
        self.entries.get(&start).is_some_and(|entry| entry.read == batch)
    }

    /// Drops everything if there is too much. The roles of the stack at hand are void then.
    pub fn trim(&mut self) {
        if self.bytes > MAX_BYTES {
            *self = Self::default();
        }
    }

    fn insert(&mut self, batch: u64, Reading { value, addresses, fingerprint, bytes }: Reading<T>) -> Rc<T> {
        while let Some((&start, _)) =
            self.entries.range(..addresses.end).next_back().filter(|(_, old)| old.end > addresses.start)
        {
            self.entries.remove(&start);
        }
        let value = Rc::new(value);
        let entry =
            Entry { value: Rc::clone(&value), end: addresses.end, fingerprint, read: batch, checked: batch };
        self.entries.insert(addresses.start, entry);
        self.bytes += ENTRY_BYTES + bytes;
        value
    }
}
