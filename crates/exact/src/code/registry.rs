//! What all address spaces of a run share about their code.

use super::{Routines, Writers};
use crate::api::Options;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The functions of every process, numbered once, and the files that may be written to.
pub struct Registry {
    pub options: Arc<Options>,
    spaces: AtomicU32,
    routines: Mutex<Routines>,
    writers: Mutex<Writers>,
}

impl Registry {
    pub fn new(options: Arc<Options>) -> Self {
        let routines = Mutex::new(Routines::new(&options));
        Self { options, spaces: AtomicU32::new(1), routines, writers: Mutex::default() }
    }

    /// A number for a new address space.
    pub fn number_space(&self) -> u32 {
        self.spaces.fetch_add(1, Ordering::Relaxed)
    }

    pub fn routines(&self) -> MutexGuard<'_, Routines> {
        lock(&self.routines)
    }

    pub fn writers(&self) -> MutexGuard<'_, Writers> {
        lock(&self.writers)
    }
}

/// Locks even after another thread's panic: the target must still be let go.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
