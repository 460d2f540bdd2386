//! The caches of processes that have ended, for the next process that runs the same program.
//!
//! With addresses not randomised, it will have the same libraries in the same places. Their translations lie
//! dormant until that has been seen to be so.

use super::fragments::Cache;
use crate::code::{Code, Loaded, lock};
use crate::hooks::Change;
use std::ops::Range;
use std::sync::Mutex;

const MAX_SPARES: usize = 24;
const MAX_SPARE_BYTES: usize = 128 << 20;

/// What a process must have in common with the one whose cache it takes over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Kinship {
    pub executable: usize,
    pub cache_address: u64,
    /// A process can write to its cache, so that must never pass to another user.
    pub user: u32,
}

#[derive(Default)]
pub struct CachePool(Mutex<Vec<(Kinship, Cache, Dormant)>>);

/// Code that has translations from an earlier process, and is not mapped yet.
#[derive(Default)]
pub struct Dormant(Vec<Loaded>);

impl CachePool {
    /// Keeps what `cache` has made of the files in `code`.
    pub fn keep(&self, kinship: Kinship, mut cache: Cache, mut dormant: Dormant, code: &Code) {
        dormant.0.extend(code.loaded());
        cache.retire_range(&(0..u64::MAX), |span| dormant.holds(span));
        cache.retire_those_with_gaps();
        let spares = &mut *lock(&self.0);
        spares.push((kinship, cache, dormant));
        while spares.len() > MAX_SPARES
            || spares.iter().map(|spare| spare.1.code_bytes()).sum::<usize>() > MAX_SPARE_BYTES
        {
            spares.remove(0);
        }
    }

    pub fn take(&self, kinship: Kinship) -> Option<(Cache, Dormant)> {
        let spares = &mut *lock(&self.0);
        let (_, cache, dormant) = spares.remove(spares.iter().rposition(|spare| spare.0 == kinship)?);
        Some((cache, dormant))
    }

    /// Frees them all, in the background.
    pub fn clear(&self) {
        let spares = std::mem::take(&mut *lock(&self.0));
        let _ = std::thread::Builder::new().spawn(move || drop(spares));
    }
}

impl Dormant {
    fn holds(&self, span: &Range<u64>) -> bool {
        self.0.iter().any(|loaded| loaded.addresses.start <= span.start && span.end <= loaded.addresses.end)
    }

    /// Retires what a `change` to `range` has outdated, and tells whether there was any.
    pub fn follow(
        &mut self,
        range: &Range<u64>,
        change: &Change,
        cache: &mut Cache,
        code: &mut Code,
    ) -> bool {
        let any = cache.retire_range(range, |span| self.holds(span));
        if change.may_bring_code {
            self.settle(range, change.is_fresh_mapping, cache, code);
        }
        any
    }

    /// Wakes or retires what lies in `range`, where something can now be run.
    pub fn settle(&mut self, range: &Range<u64>, is_untouched: bool, cache: &mut Cache, code: &mut Code) {
        let overlaps =
            |loaded: &mut Loaded| loaded.addresses.start < range.end && range.start < loaded.addresses.end;
        for earlier in self.0.extract_if(.., overlaps) {
            if !is_untouched || code.loaded_at(earlier.addresses.start).as_ref() != Some(&earlier) {
                cache.retire_range(&earlier.addresses, |_| false);
            }
        }
    }
}
