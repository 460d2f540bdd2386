//! The state that the tracer and every service thread share.

use crate::code::Routines;
use crate::ledger::Ledger;
use crate::options::Options;
use crate::record::Recording;
use crate::translate::Spares;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use whycpu_linux::guardian;

/// One measurement.
pub struct Run {
    pub options: Options,
    /// Present in a trace.
    pub recording: Option<Arc<Recording>>,
    pub spares: Spares,
    spaces: AtomicU32,
    routines: Mutex<Routines>,
    ledger: Mutex<Ledger>,
    /// Threads that the tracer should stop and look at.
    summoned: Mutex<Vec<u32>>,
}

impl Run {
    pub fn new(options: Options) -> Self {
        let routines = Mutex::new(Routines::new(&options));
        let recording = options.tracing.clone().map(|tracing| Arc::new(Recording::new(tracing)));
        Self {
            options,
            recording,
            spares: Spares::default(),
            spaces: AtomicU32::new(1),
            routines,
            ledger: Mutex::default(),
            summoned: Mutex::default(),
        }
    }

    /// A number for a new address space.
    pub fn number_space(&self) -> u32 {
        self.spaces.fetch_add(1, Ordering::Relaxed)
    }

    pub fn routines(&self) -> MutexGuard<'_, Routines> {
        lock(&self.routines)
    }

    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        lock(&self.ledger)
    }

    /// Asks the tracer to stop these threads. Only its own thread may use ptrace.
    pub fn summon(&self, tids: impl IntoIterator<Item = u32>) {
        lock(&self.summoned).extend(tids);
        guardian::nudge();
    }

    pub fn take_summoned(&self) -> Vec<u32> {
        std::mem::take(&mut lock(&self.summoned))
    }
}

/// Locks even after another thread's panic: the target must still be let go.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
