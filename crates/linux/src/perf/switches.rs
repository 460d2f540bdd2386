//! When threads leave a CPU and come back. This needs no PMU, and no rights beyond those to trace them.

use super::ring::{ThreadRings, software_event, word_of};
use super::sys;
use std::error::Error;

/// A thread leaving a CPU or getting one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Switch {
    /// When, by [`crate::machine::monotonic_ns`].
    pub time_ns: u64,
    /// The thread.
    pub tid: u32,
    /// `None` as it gets a CPU. As it leaves one, whether it could have gone on running.
    pub preempted: Option<bool>,
}

/// Watches some threads, and those that they start.
pub struct Switches {
    watched: ThreadRings,
    /// Switches that found their ring full.
    pub lost: u64,
}

impl Switches {
    /// Starts watching. The calling thread must outlive this.
    pub fn watch(tids: &[u32]) -> Result<Self, Box<dyn Error>> {
        let mut attributes = software_event(sys::PERF_COUNT_SW_DUMMY);
        attributes.sample_type = (sys::PERF_SAMPLE_TID | sys::PERF_SAMPLE_TIME).into();
        attributes.set_sample_id_all(1);
        attributes.set_context_switch(1);
        Ok(Self { watched: ThreadRings::open(&[attributes], tids)?, lost: 0 })
    }

    /// The switches since the last call, in order of time for each CPU.
    pub fn drain(&mut self, mut take: impl FnMut(Switch)) {
        for ring in &mut self.watched.rings {
            ring.drain(|record| {
                let word = |index: usize| word_of(record, index).unwrap_or(0);
                let has = |flag: u32| word(0) >> 32 & u64::from(flag) != 0;
                match word(0) as u32 {
                    sys::PERF_RECORD_SWITCH => take(Switch {
                        time_ns: word(2),
                        tid: (word(1) >> 32) as u32,
                        preempted: has(sys::PERF_RECORD_MISC_SWITCH_OUT)
                            .then(|| has(sys::PERF_RECORD_MISC_SWITCH_OUT_PREEMPT)),
                    }),
                    sys::PERF_RECORD_LOST => self.lost += word(2),
                    _ => {}
                }
            });
        }
    }
}
