//! When threads leave a CPU and come back. This needs no PMU, and no rights beyond those to trace them.

use super::ring::{Ring, software_event};
use super::{Event, Scope, sys};
use crate::machine::online_cpus;
use std::error::Error;

const RING_BYTES: usize = 256 << 10;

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
    rings: Vec<Ring>,
    _events: Vec<Event>,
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
        attributes.set_inherit(1);
        attributes.set_exclude_kernel(1);
        attributes.set_exclude_hv(1);
        let (mut rings, mut events) = (Vec::new(), Vec::new());
        for cpu in online_cpus()? {
            let ring = Ring::new(cpu, RING_BYTES)?;
            for &tid in tids {
                match Event::open(&attributes, Scope::Thread { tid, cpu: Some(cpu) }, None) {
                    Ok(event) => events.push(ring.connect(&event).map(|()| event)?),
                    Err(_) if !std::path::Path::new(&format!("/proc/{tid}/stat")).exists() => {}
                    Err(error) => return Err(error.into()),
                }
            }
            rings.push(ring);
        }
        Ok(Self { rings, _events: events, lost: 0 })
    }

    /// The switches since the last call, in order of time for each CPU.
    pub fn drain(&mut self, mut take: impl FnMut(Switch)) {
        for ring in &mut self.rings {
            ring.drain(|record| {
                let word =
                    |index: usize| record.as_chunks().0.get(index).copied().map_or(0, u64::from_le_bytes);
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
