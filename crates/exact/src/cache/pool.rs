//! Keeps the fragments of processes that have ended, for the next process that runs the same program.
//!
//! With addresses not randomised, that will have the same libraries in the same places. Each mapping is compared
//! with the earlier one as it appears, and the fragments of one that differs are invalidated.

use super::fragments::FragmentCache;
use crate::code::{Code, Loaded, lock};
use crate::program::Program;
use std::ops::Range;
use std::sync::Mutex;
use whycpu_address::{CacheAddress, RunAddress};

const MAX_CACHES: usize = 24;
const MAX_BYTES: usize = 128 << 20;

/// What a process must have in common with the one whose fragments it takes over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ReuseKey {
    executable: usize,
    cache: CacheAddress,
    /// A process can write to its cache, so that must never pass to another user.
    user: u32,
}

/// The fragments of processes that have ended, the oldest first.
#[derive(Default)]
pub struct CachePool(Mutex<Vec<(ReuseKey, FragmentCache, InheritedCode)>>);

/// The mappings that have fragments from an earlier process, and that this one has not made yet.
#[derive(Default)]
pub struct InheritedCode(Vec<Loaded>);

impl ReuseKey {
    /// `None` for a process whose code may differ from its files, or that is sandboxed and so not trusted.
    pub fn of(program: &Program, cache: CacheAddress) -> Option<Self> {
        let executable =
            program.executable.filter(|_| program.code_matches_files && program.filters.is_empty())?;
        Some(Self { executable, cache, user: program.code.process.status().ok()?.uid })
    }
}

impl CachePool {
    /// Keeps those of `fragments` that were made from the files in `code`, or are still `inherited`.
    pub(super) fn keep(
        &self,
        key: ReuseKey,
        mut fragments: FragmentCache,
        mut inherited: InheritedCode,
        code: &Code,
    ) {
        inherited.0.extend(code.loaded());
        fragments.invalidate_range(&(RunAddress(0)..RunAddress::MAX), |span| inherited.holds(span));
        fragments.invalidate_those_with_gaps();
        let pool = &mut *lock(&self.0);
        pool.push((key, fragments, inherited));
        while pool.len() > MAX_CACHES
            || pool.iter().map(|kept| kept.1.code_bytes()).sum::<usize>() > MAX_BYTES
        {
            pool.remove(0);
        }
    }

    pub(super) fn take(&self, key: ReuseKey) -> Option<(FragmentCache, InheritedCode)> {
        let pool = &mut *lock(&self.0);
        let (_, fragments, inherited) = pool.remove(pool.iter().rposition(|kept| kept.0 == key)?);
        Some((fragments, inherited))
    }

    /// Frees them all, in the background.
    pub fn clear(&self) {
        let pool = std::mem::take(&mut *lock(&self.0));
        let _ = std::thread::Builder::new().spawn(move || drop(pool));
    }
}

impl InheritedCode {
    /// Whether `span` lies in one of the mappings, so that a change there is no change to its code.
    pub fn holds(&self, span: &Range<RunAddress>) -> bool {
        self.0
            .iter()
            .map(|loaded| &loaded.addresses)
            .any(|loaded| loaded.start <= span.start && span.end <= loaded.end)
    }

    /// Something can now be run in `range`. Keeps the inherited fragments there only if that is the same part of
    /// the same file, and `is_untouched`.
    pub fn verify(
        &mut self,
        range: &Range<RunAddress>,
        is_untouched: bool,
        fragments: &mut FragmentCache,
        code: &mut Code,
    ) {
        let overlaps = |loaded: &mut Loaded| {
            let loaded = &loaded.addresses;
            loaded.start < range.end && range.start < loaded.end
        };
        for earlier in self.0.extract_if(.., overlaps) {
            if !is_untouched || code.loaded_at(earlier.addresses.start).as_ref() != Some(&earlier) {
                fragments.invalidate_range(&earlier.addresses, |_| false);
            }
        }
    }
}
