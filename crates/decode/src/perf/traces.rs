//! The Intel PT traces in a perf.data file.

use super::file::AuxBuffer;
use super::sideband::TaskChange;
use super::{PerfFile, Processes, Timebase};
use anyhow::{Result, bail};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::fmt;
use whycpu_pt::Task;
use whycpu_pt::{Config, Timing, Trace};

/// The indices of the words in perf's description of an Intel PT recording.
const PMU_TYPE: usize = 0;
const TIME_SHIFT: usize = 1;
const TIME_MULTIPLIER: usize = 2;
const TIME_ZERO: usize = 3;
const TSC_BIT: usize = 5;
const SNAPSHOT_MODE: usize = 8;
const MTC_PERIOD_BITS: usize = 11;
const CRYSTAL_NUMERATOR: usize = 12;
const CRYSTAL_DENOMINATOR: usize = 13;
const NOMINAL_RATIO: usize = 15;

/// A TSC packet lacks the top byte of the counter.
const TOP_BYTE: u64 = 0xff << 56;
const ANY_CPU: u32 = u32::MAX;

/// What a trace covers, where a file holds several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TraceScope {
    None,
    Cpu(u32),
    Thread(u32),
}

impl fmt::Display for TraceScope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => Ok(()),
            Self::Cpu(cpu) => write!(f, "CPU {cpu}"),
            Self::Thread(tid) => write!(f, "thread {tid}"),
        }
    }
}

/// When a thread got a processor, on perf's clock, and its process and thread ids.
type TimeSlice = (u64, u32, u32);
type ScopedTrace<'a> = (TraceScope, Trace<'a>);

impl<'a> PerfFile<'a> {
    /// Each trace with its scope, and the clock that they share.
    pub(crate) fn traces(&self, processes: &Processes) -> Result<(Vec<ScopedTrace<'a>>, Option<Timebase>)> {
        let Some(words) = &self.intel_pt else {
            let advice = if self.has_samples() { ", or open its samples with `whycpu report`" } else { "" };
            bail!("it holds no Intel PT trace; record one with `perf record -e intel_pt//`{advice}");
        };
        let word = |index: usize| words.get(index).copied().unwrap_or(0);
        let event = self.events.all.iter().find(|event| u64::from(event.kind) == word(PMU_TYPE));
        let (settings, period_bits) = (event.map_or(0, |event| event.config), word(MTC_PERIOD_BITS));
        let timing = Timing {
            crystal_ratio: (word(CRYSTAL_NUMERATOR) as u32, word(CRYSTAL_DENOMINATOR) as u32),
            mtc_period: (settings & period_bits).unbounded_shr(period_bits.trailing_zeros()) as u8,
            nominal_ratio: word(NOMINAL_RATIO) as u8,
        };
        let cpu = self.cpuid.as_ref().and_then(|id| id.strip_prefix("GenuineIntel"));
        let cpu = cpu.and_then(|model| model.trim_start_matches(',').replace(',', "/").parse().ok());
        let timebase = (word(TIME_MULTIPLIER) != 0).then(|| {
            let base = Timebase {
                multiplier: word(TIME_MULTIPLIER),
                shift: word(TIME_SHIFT).min(63) as u32,
                zero: word(TIME_ZERO),
            };
            Timebase {
                zero: base.nanoseconds(self.buffers.first().map_or(0, |first| first.reference & TOP_BYTE)),
                ..base
            }
        });

        let mut streams: BTreeMap<u32, Vec<&AuxBuffer>> = BTreeMap::new();
        self.buffers.iter().for_each(|buffer| streams.entry(buffer.stream).or_default().push(buffer));
        let mut slices = self.time_slices();
        let traces = streams.into_values().map(|buffers| {
            let mut trace = join(&buffers, word(SNAPSHOT_MODE) != 0);
            let AuxBuffer { tid, cpu: processor, .. } = *buffers[0];
            let known_tid = if tid == u32::MAX { 0 } else { tid };
            let slices =
                slices.remove(&processor).unwrap_or_else(|| vec![(0, processes.pid(known_tid), known_tid)]);
            trace.schedule = schedule(&slices, processes, timebase.filter(|_| settings & word(TSC_BIT) != 0));
            trace.config = Config { cpu, timing, ..Config::default() };
            (if processor == ANY_CPU { TraceScope::None } else { TraceScope::Cpu(processor) }, trace)
        });
        Ok((traces.collect(), timebase))
    }

    /// Whether the trace of a whole processor lacks what tells its threads apart.
    pub(super) fn mixes_threads(&self) -> bool {
        let word =
            |index: usize| self.intel_pt.as_ref().and_then(|words| words.get(index)).copied().unwrap_or(0);
        let mut events = self.events.all.iter().filter(|event| u64::from(event.kind) == word(PMU_TYPE));
        let is_timed = word(TIME_MULTIPLIER) != 0 && events.any(|event| event.config & word(TSC_BIT) != 0);
        let has_switches = || self.sideband.iter().any(|it| matches!(it.change, TaskChange::SwitchIn));
        self.buffers.iter().any(|buffer| buffer.cpu != ANY_CPU) && !(is_timed && has_switches())
    }

    /// The threads that ran on each processor, in order.
    fn time_slices(&self) -> FxHashMap<u32, Vec<TimeSlice>> {
        let mut slices: FxHashMap<u32, Vec<TimeSlice>> = FxHashMap::default();
        let mut vacated = FxHashMap::default();
        for record in &self.sideband {
            match (&record.change, record.cpu) {
                (TaskChange::SwitchOut, Some(cpu)) => _ = vacated.insert(cpu, record.time),
                (TaskChange::SwitchIn, Some(cpu)) => {
                    // Tracing starts a little before the record of a switch in, and stops after one out.
                    let from = vacated.remove(&cpu).map_or(record.time, |out| out.midpoint(record.time));
                    slices.entry(cpu).or_default().push((from, record.pid, record.tid));
                }
                _ => {}
            }
        }
        slices
    }
}

/// The trace that `buffers` are the pieces of.
fn join<'a>(buffers: &[&AuxBuffer<'a>], are_snapshots: bool) -> Trace<'a> {
    let mut trace = Trace::default();
    let mut follows = true;
    for (index, buffer) in buffers.iter().enumerate() {
        // Each buffer is padded to 8 bytes, so only the next one's offset tells its length.
        let length = buffers.get(index + 1).map(|next| next.offset.wrapping_sub(buffer.offset) as usize);
        let unpadded = length
            .and_then(|length| buffer.bytes.get(..length))
            .filter(|it| buffer.bytes.len() - it.len() < 8);
        match (are_snapshots, follows) {
            (true, _) => trace.append_snapshot(buffer.bytes),
            (false, true) => trace.append(unpadded.unwrap_or(buffer.bytes)),
            (false, false) => trace.append_after_gap(unpadded.unwrap_or(buffer.bytes)),
        }
        follows = unpadded.is_some();
    }
    trace
}

/// Which task ran from which time-stamp tick on. A trace without times is all its first thread's, with the
/// mappings that this thread had in the end.
fn schedule(slices: &[TimeSlice], processes: &Processes, timebase: Option<Timebase>) -> Vec<(u64, Task)> {
    let Some(timebase) = timebase else {
        let first = slices.first().map(|&(_, pid, tid)| Task {
            pid,
            tid,
            space: processes.spaces_from(pid, u64::MAX).0,
        });
        return first.map(|task| (0, task)).into_iter().collect();
    };
    let mut schedule: Vec<(u64, Task)> = Vec::new();
    for (index, &(from, pid, tid)) in slices.iter().enumerate() {
        let until = slices.get(index + 1).map_or(u64::MAX, |next| next.0);
        let (space, later) = processes.spaces_from(pid, from);
        let later = later.iter().copied().take_while(|&(time, _)| time < until);
        for (time, space) in [(from, space)].into_iter().chain(later) {
            let ticks = if time == 0 { 0 } else { timebase.ticks(time) };
            schedule.push((ticks.max(schedule.last().map_or(0, |last| last.0)), Task { pid, tid, space }));
        }
    }
    schedule.dedup_by_key(|(_, task)| *task);
    schedule
}
