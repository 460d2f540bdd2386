//! The state that the tracer and every service thread share.

use crate::accounting::Collector;
use crate::accounting::record::Recording;
use crate::api::Options;
use crate::code::{Registry, lock};
use std::sync::{Arc, Mutex, MutexGuard};
use whycpu_linux::guardian;
use whycpu_linux::machine::{monotonic_ns, ticks};

/// One measurement.
pub struct Run {
    pub options: Arc<Options>,
    pub registry: Arc<Registry>,
    /// Present in a trace.
    pub recording: Option<Arc<Recording>>,
    collector: Mutex<Collector>,
    /// The time-stamp counter and the monotonic clock at its start.
    began: (u64, u64),
    /// Threads that the tracer should stop and look at.
    to_interrupt: Mutex<Vec<u32>>,
}

impl Run {
    pub fn new(options: Options) -> Self {
        let options = Arc::new(options);
        let recording = options.tracing.clone().map(|tracing| Arc::new(Recording::new(tracing)));
        let collector = Mutex::new(Collector::new(&options));
        Self {
            registry: Arc::new(Registry::new(options.clone())),
            options,
            recording,
            collector,
            began: (ticks(), monotonic_ns()),
            to_interrupt: Mutex::default(),
        }
    }

    pub fn collector(&self) -> MutexGuard<'_, Collector> {
        lock(&self.collector)
    }

    /// The monotonic clock at the moment of this run when the time-stamp counter showed `then`.
    pub fn time_at(&self, then: u64) -> u64 {
        let (now, now_ns) = (ticks(), monotonic_ns());
        let share = now.saturating_sub(then) as f64 / now.saturating_sub(self.began.0).max(1) as f64;
        now_ns - ((now_ns - self.began.1) as f64 * share.min(1.0)) as u64
    }

    /// Asks the tracer to stop these threads. Only its own thread may use ptrace.
    pub fn interrupt(&self, tids: impl IntoIterator<Item = u32>) {
        lock(&self.to_interrupt).extend(tids);
        guardian::nudge();
    }

    pub fn take_interrupt_requests(&self) -> Vec<u32> {
        std::mem::take(&mut lock(&self.to_interrupt))
    }
}
