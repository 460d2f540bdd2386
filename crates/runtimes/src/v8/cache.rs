//! Keeps what has been read of code, for as long as the collector leaves that code in its place.
//!
//! What lies at an address now may have come there after a sample was taken. So it names a frame only if it was there
//! long before, or if the frame leads to the same function by another way.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use whycpu_address::RunAddress;
use whycpu_os::process::ReadMemory;

/// A cache starts afresh at this size, so that memory stays flat in a long run.
const MAX_BYTES: usize = 8 << 20;
/// What an entry takes besides its tables, roughly.
const ENTRY_BYTES: usize = 512;
/// Something that was read this many batches ago is older than every sample that is still to come.
const SETTLING_BATCHES: u64 = 16;

/// Bytes of the heap that stay the same for as long as what was read there is true.
#[derive(Default)]
pub(super) struct Fingerprint(Vec<(RunAddress, Vec<u8>)>);

impl Fingerprint {
    /// Adds the `length` bytes at `address`.
    pub fn add(&mut self, memory: &dyn ReadMemory, address: u64, length: u64) -> Option<()> {
        self.0.push((RunAddress(address), memory.copy(RunAddress(address), length as usize)?));
        Some(())
    }

    pub fn holds(&self, memory: &dyn ReadMemory) -> bool {
        self.0.iter().all(|(address, bytes)| memory.copy(*address, bytes.len()).as_ref() == Some(bytes))
    }
}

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
        memory: &dyn ReadMemory,
        Query { batch, address, closure }: Query,
        is_run: impl FnOnce(&T) -> bool,
        read: impl FnOnce() -> Option<Reading<T>>,
    ) -> Option<Rc<T>> {
        let mut familiar = None;
        if let Some((_, entry)) =
            self.entries.range_mut(..=address).next_back().filter(|(_, it)| address < it.end)
        {
            let is_familiar = closure.is_some() && closure == entry.closure;
            if entry.checked == batch || entry.fingerprint.holds(memory) {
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Memory that holds one function, of which only the initial is known.
    #[derive(Debug)]
    struct Holding(Option<u8>);

    impl ReadMemory for Holding {
        fn read_some<'a>(&self, _address: RunAddress, buffer: &'a mut [u8]) -> &'a [u8] {
            let Some(initial) = self.0 else { return &[] };
            buffer.fill(initial);
            buffer
        }
    }

    /// Names a frame with this `closure`, which `leads_to` a function, while the memory `holds` one.
    fn name(
        cache: &mut Cache<u8>,
        batch: u64,
        closure: u64,
        leads_to: Option<u8>,
        holds: Option<u8>,
    ) -> Option<u8> {
        let read = || {
            let mut fingerprint = Fingerprint::default();
            fingerprint.add(&Holding(holds), 100, 1)?;
            Some(Reading { value: holds?, addresses: 100..200, fingerprint, bytes: 0 })
        };
        let query = Query { batch, address: 150, closure: Some(closure) };
        cache.at(&Holding(holds), query, |&it| Some(it) == leads_to, read).map(|it| *it)
    }

    #[test]
    fn new_code_names_only_the_frames_that_lead_to_it_until_it_has_settled() {
        let (cache, f) = (&mut Cache::default(), Some(b'f'));
        assert_eq!(name(cache, 1, 7, None, f), None);
        assert_eq!(name(cache, 2, 8, Some(b'g'), f), None);
        assert_eq!(name(cache, 2, 9, f, f), f);
        assert_eq!(name(cache, 1 + SETTLING_BATCHES, 7, None, f), f);
    }

    #[test]
    fn code_that_has_gone_names_only_the_closure_that_last_ran_it() {
        let (cache, f, g) = (&mut Cache::default(), Some(b'f'), Some(b'g'));
        assert_eq!(name(cache, 1, 7, f, f), f);
        assert_eq!(name(cache, 2, 7, None, None), f);
        assert_eq!(name(cache, 2, 8, None, None), None);
        assert_eq!(name(cache, 3, 7, None, g), f);
        assert_eq!(name(cache, 3, 8, g, g), g);
        assert_eq!(name(cache, 4, 7, None, g), None);
    }
}
