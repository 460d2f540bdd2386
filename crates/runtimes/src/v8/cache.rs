//! Keeps what has been read of code, for as long as the collector leaves that code in its place.
//!
//! What lies at an address now may have come there after a sample was taken. So it names a frame only if it was there
//! long before, or if the frame leads to the same function by another way.

use super::heap::{Fingerprint, Heap};
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

/// A cache starts afresh at this size, so that memory stays flat in a long run.
const MAX_BYTES: usize = 8 << 20;
/// What an entry takes besides its tables, roughly.
const ENTRY_BYTES: usize = 512;
/// Something that was read this many batches ago is older than every sample that is still to come.
const SETTLING_BATCHES: u64 = 16;

/// Something that has just been read.
pub(super) struct Reading<T> {
    pub value: T,
    pub addresses: Range<u64>,
    pub fingerprint: Fingerprint,
    /// The size of the tables in `value`.
    pub bytes: usize,
}

/// A frame whose code is looked up.
pub(super) struct Query {
    pub batch: u64,
    pub address: u64,
    /// The word in which it keeps its closure, if it has one.
    pub closure: Option<u64>,
}

struct Entry<T> {
    value: Rc<T>,
    end: u64,
    fingerprint: Fingerprint,
    /// The batches in which it was read, and last found in its place.
    read: u64,
    checked: u64,
    /// The closure of the last frame that it has named.
    closure: Option<u64>,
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
    /// What the frame of `query` ran. That is checked once in each batch, and `read` if need be. `is_run` tells
    /// whether the frame leads to the function of a value.
    pub fn at(
        &mut self,
        heap: &Heap,
        Query { batch, address, closure }: Query,
        is_run: impl FnOnce(&T) -> bool,
        read: impl FnOnce() -> Option<Reading<T>>,
    ) -> Option<Rc<T>> {
        let mut familiar = None;
        if let Some((_, entry)) =
            self.entries.range_mut(..=address).next_back().filter(|(_, it)| address < it.end)
        {
            let is_familiar = closure.is_some() && closure == entry.closure;
            if entry.checked == batch || entry.fingerprint.holds(heap) {
                entry.checked = batch;
                (is_familiar || batch - entry.read >= SETTLING_BATCHES || is_run(&entry.value))
                    .then_some(())?;
                entry.closure = closure.or(entry.closure);
                return Some(Rc::clone(&entry.value));
            }
            // It has been moved since the sample, or the process has ended.
            familiar = is_familiar.then(|| Rc::clone(&entry.value));
        }
        let Some(reading) = read() else { return familiar };
        if is_run(&reading.value) {
            return Some(self.insert(batch, reading, closure));
        }
        if familiar.is_none() {
            self.insert(batch, reading, None);
        }
        familiar
    }

    /// What was last found to begin at `start`, unchecked.
    pub fn get(&self, start: u64) -> Option<&T> {
        self.entries.get(&start).map(|entry| &*entry.value)
    }

    /// Drops everything if there is too much. The roles of the stack at hand are void then.
    pub fn trim(&mut self) {
        if self.bytes > MAX_BYTES {
            *self = Self::default();
        }
    }

    fn insert(&mut self, batch: u64, reading: Reading<T>, closure: Option<u64>) -> Rc<T> {
        let Reading { value, addresses, fingerprint, bytes } = reading;
        while let Some((&start, _)) =
            self.entries.range(..addresses.end).next_back().filter(|(_, old)| old.end > addresses.start)
        {
            self.entries.remove(&start);
        }
        let (value, end) = (Rc::new(value), addresses.end);
        let entry =
            Entry { value: Rc::clone(&value), end, fingerprint, read: batch, checked: batch, closure };
        self.entries.insert(addresses.start, entry);
        self.bytes += ENTRY_BYTES + bytes;
        value
    }
}
