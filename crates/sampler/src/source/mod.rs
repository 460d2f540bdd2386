//! Where samples come from: perf events, else ptrace, else nowhere.

mod perf;
mod ptrace;
mod records;

pub use ptrace::{Pauses, Release, stop_each};

use crate::error::Refusal;
use crate::options::Options;
use crate::tasks::Tasks;
use perf::Perf;
use ptrace::Ptrace;
use std::os::fd::BorrowedFd;
use whycpu_linux::perf::Record;
use whycpu_profile::Sampler;
use whycpu_symbols::Registers;

/// The kernel's timer is good for no more.
pub const MAX_RATE_HZ: u32 = 20_000;
/// Both are prime, so that samples do not fall in step with a program's own timers.
const USUAL_RATE_HZ: u32 = 293;
const LOW_RATE_HZ: u32 = 97;

enum Kind {
    Perf(Perf),
    Ptrace(Ptrace),
    Proc,
}

/// The sampler in use.
pub struct Source {
    kind: Kind,
    pub rate_hz: u32,
    /// How many records the kernel has dropped, or that belonged to no known thread.
    pub lost_records: u64,
    /// Why each better sampler does not work.
    refusals: Vec<Refusal>,
}

impl Source {
    /// The sampler that `options` ask for, or else the best that works on `pids`.
    pub fn open(options: &Options, cpus: &[u32], pids: &[u32]) -> Result<Self, Refusal> {
        let mut refusals = Vec::new();
        for sampler in [Sampler::Perf, Sampler::Ptrace] {
            if options.sampler.is_some_and(|asked| asked != sampler) {
                continue;
            }
            let is_cheap = sampler == Sampler::Perf && !options.standing;
            let usual = if is_cheap { USUAL_RATE_HZ } else { LOW_RATE_HZ };
            let rate_hz = options.rate_hz.unwrap_or(usual).clamp(1, MAX_RATE_HZ);
            let opened = match sampler {
                Sampler::Perf => Perf::open(period_ns(rate_hz), cpus, pids, options.standing).map(Kind::Perf),
                _ => Ptrace::open(period_ns(rate_hz), pids).map(Kind::Ptrace),
            };
            match opened {
                Ok(kind) => return Ok(Self { kind, rate_hz, lost_records: 0, refusals }),
                Err(refusal) if options.sampler.is_some() => return Err(refusal),
                Err(refusal) => refusals.push(refusal),
            }
        }
        Ok(Self { kind: Kind::Proc, rate_hz: 0, lost_records: 0, refusals })
    }

    pub fn sampler(&self) -> Sampler {
        match self.kind {
            Kind::Perf(_) => Sampler::Perf,
            Kind::Ptrace(_) => Sampler::Ptrace,
            Kind::Proc => Sampler::Proc,
        }
    }

    /// The CPU time that one sample stands for.
    pub fn period_ns(&self) -> u64 {
        period_ns(self.rate_hz)
    }

    /// Whether samples fall in the kernel too, and show its frames.
    pub fn sees_kernel(&self) -> bool {
        matches!(&self.kind, Kind::Perf(perf) if perf.sees_kernel)
    }

    /// Whether more rights would have whole CPUs sampled, and so the threads that end within a period.
    pub fn lacks_rights_for_brief_threads(&self) -> bool {
        matches!(&self.kind, Kind::Perf(perf) if perf.suits_whole_cpus() && perf.was_denied_whole_cpus)
    }

    /// Why some threads are not sampled.
    pub fn gap(&self) -> Option<String> {
        match &self.kind {
            Kind::Perf(perf) => perf.refusal.map(|refusal| refusal.to_string()),
            Kind::Ptrace(ptrace) => ptrace.refusal(),
            Kind::Proc => None,
        }
    }

    /// Why a better sampler is not in use, and what is missing therefore.
    pub fn shortcoming(&self) -> Option<String> {
        let reasons: Vec<String> = self.refusals.iter().map(Refusal::to_string).collect();
        let missing = match self.kind {
            Kind::Perf(_) => return None,
            Kind::Ptrace(_) => {
                "Sampled with ptrace, which sees neither the kernel's frames nor very short threads"
            }
            Kind::Proc => {
                "There are no samples, so functions and call paths are missing; times and states come from /proc"
            }
        };
        Some(if reasons.is_empty() {
            format!("{missing}.")
        } else {
            format!("{missing}: {}.", reasons.join(", and "))
        })
    }

    pub fn pauses(&self) -> Pauses {
        if let Kind::Ptrace(ptrace) = &self.kind { ptrace.pauses() } else { Pauses::default() }
    }

    /// Readable when there are records.
    pub fn readiness(&self) -> Option<BorrowedFd<'_>> {
        match &self.kind {
            Kind::Perf(perf) => Some(perf.readiness()),
            Kind::Ptrace(ptrace) => Some(ptrace.readiness()),
            Kind::Proc => None,
        }
    }

    /// Whether some thread has yet to get its perf events.
    pub fn lacks_perf_events(&self, tasks: &Tasks) -> bool {
        matches!(&self.kind, Kind::Perf(perf) if perf.has_work(tasks))
    }

    /// Extends the sampling to the threads that have none.
    pub fn cover(&mut self, tasks: &mut Tasks) {
        match &mut self.kind {
            Kind::Perf(perf) => perf.cover(tasks),
            Kind::Ptrace(ptrace) => ptrace.cover(tasks),
            Kind::Proc => {}
        }
    }

    /// Closes the events whose threads have all ended.
    pub fn release_spent(&mut self, tasks: &Tasks) {
        if let Kind::Perf(perf) = &mut self.kind {
            perf.release_spent(tasks);
        }
    }

    /// Whether a thread that was born at `time_ns` is sampled as its parent is.
    fn is_inherited(&self, time_ns: u64) -> bool {
        matches!(&self.kind, Kind::Perf(perf) if time_ns > perf.renewed_ns && perf.covers_new_threads())
    }

    fn take(&self) -> Vec<Record> {
        match &self.kind {
            Kind::Perf(perf) => perf.collector.take(),
            Kind::Ptrace(ptrace) => ptrace.take(),
            Kind::Proc => Vec::new(),
        }
    }

    fn registers(&self, words: &[u64]) -> Option<Registers> {
        let read =
            if self.sampler() == Sampler::Perf { Registers::from_perf } else { Registers::from_ptrace };
        (!words.is_empty()).then(|| read(words))
    }
}

fn period_ns(rate_hz: u32) -> u64 {
    1_000_000_000u64.checked_div(rate_hz.into()).unwrap_or(0)
}
