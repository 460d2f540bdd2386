//! The state that the tracer and every service thread share.

use crate::code::{Routines, Writers};
use crate::ledger::Ledger;
use crate::options::Options;
use crate::record::Recording;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use whycpu_linux::guardian;
use whycpu_linux::machine::{monotonic_ns, ticks};

/// One measurement.
pub struct Run {
    pub options: Options,
    /// Present in a trace.
    pub recording: Option<Arc<Recording>>,
    spaces: AtomicU32,
    routines: Mutex<Routines>,
    ledger: Mutex<Ledger>,
    writers: Mutex<Writers>,
    /// The time-stamp counter and the monotonic clock at its start.
    began: (u64, u64),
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
            spaces: AtomicU32::new(1),
            routines,
            ledger: Mutex::default(),
            writers: Mutex::default(),
            began: (ticks(), monotonic_ns()),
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

    pub fn writers(&self) -> MutexGuard<'_, Writers> {
        lock(&self.writers)
    }

    /// The monotonic clock at the moment of this run when the time-stamp counter showed `then`.
    pub fn time_at(&self, then: u64) -> u64 {
        let (now, now_ns) = (ticks(), monotonic_ns());
        let share = now.saturating_sub(then) as f64 / now.saturating_sub(self.began.0).max(1) as f64;
        now_ns - ((now_ns - self.began.1) as f64 * share.min(1.0)) as u64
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
