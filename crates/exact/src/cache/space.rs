//! One address space, as the tracer and its service thread share it.

use super::{CachePool, CodeCache};
use crate::code::{Exposed, lock};
use crate::hooks::Change;
use crate::program::Program;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

/// An address space: its program, and the cache that runs it.
pub struct Space {
    pub program: Program,
    /// Made when a thread first needs it.
    pub code_cache: Option<CodeCache>,
    /// Whether threads that were let go still have the cache's memory.
    pub has_leftover_memory: bool,
    /// Whether the program needs the room that that memory takes, so that no thread may go on before it is gone.
    pub needs_our_room: bool,
}

impl Space {
    /// Has the code that is `exposed` check itself from now on.
    pub fn distrust(&mut self, exposed: &Exposed) {
        for range in self.program.code.distrust(exposed) {
            self.program.code_matches_files = false;
            let change = Change {
                ranges: [range, Default::default()],
                lets_code_be_patched: true,
                may_bring_code: true,
                ..Change::default()
            };
            if let Some(code_cache) = &mut self.code_cache {
                code_cache.follow_change(&mut self.program, change);
            }
        }
    }

    /// Has thread `tid`, which is outside translated code, take note of the other threads' markers.
    pub fn take_notices(&mut self, tid: u32) {
        self.program.take_notices(tid, |profiler| {
            self.code_cache.iter_mut().for_each(|code_cache| code_cache.prepare_for_notices(tid, profiler))
        });
    }

    /// Notes what other threads have run while one was in a selected function.
    pub fn watch_selection(&mut self) {
        if self.program.selects_functions() {
            self.code_cache.iter_mut().for_each(|code_cache| code_cache.read_all_ahead(&mut self.program));
            self.program.watch_selection();
        }
    }
}

/// A [`Space`] behind its lock.
pub struct SharedSpace {
    pub(super) pool: Arc<CachePool>,
    space: Mutex<Space>,
    /// A busy service would otherwise take the lock again before the tracer has woken up.
    tracer_waits: AtomicBool,
}

impl SharedSpace {
    pub fn new(pool: Arc<CachePool>, program: Program) -> Self {
        Self {
            pool,
            space: Mutex::new(Space {
                program,
                code_cache: None,
                has_leftover_memory: false,
                needs_our_room: false,
            }),
            tracer_waits: false.into(),
        }
    }

    /// For the tracer.
    pub fn lock(&self) -> MutexGuard<'_, Space> {
        self.tracer_waits.store(true, Ordering::Relaxed);
        let space = lock(&self.space);
        self.tracer_waits.store(false, Ordering::Relaxed);
        space
    }

    /// For the service: lets it do some `work`, which tells whether there is more.
    #[cfg(target_arch = "x86_64")]
    pub fn serve(&self, work: impl FnOnce(&mut CodeCache, &mut Program) -> bool) -> bool {
        while self.tracer_waits.load(Ordering::Relaxed) {
            std::thread::yield_now();
        }
        let Space { program, code_cache, .. } = &mut *lock(&self.space);
        code_cache.as_mut().is_some_and(|code_cache| work(code_cache, program))
    }
}
