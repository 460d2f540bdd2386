//! The Intel PT traces in a perf.data file.

use super::{Buffer, Happening, Processes, Recording, Timebase};
use anyhow::{Result, bail};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::fmt;
use whycpu_pt::Task;
use whycpu_pt::{Config, Timing, Trace};

/// The places of the words in perf's description of an Intel PT recording.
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

/// Whose trace it is, among those of one file.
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

/// A thread's turn on a processor, from a time on perf's clock.
type Turn = (u64, u32, u32);
type Named<'a> = (TraceScope, Trace<'a>);

impl<'a> Recording<'a> {
    /// Each trace with its name, and their clock.
    pub(crate) fn traces(&self, processes: &Processes) -> Result<(Vec<Named<'a>>, Option<Timebase>)> {
        let Some(words) = &self.intel_pt else {
            let advice = if self.samples_by_event.is_empty() {
                ""
            } else {
                ", or open its samples with `whycpu report`"
            };
            bail!("it holds no Intel PT trace; record one with `perf record -e intel_pt//`{advice}");
        };
        let word = |place: usize| words.get(place).copied().unwrap_or(0);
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

        let mut streams: BTreeMap<u32, Vec<&Buffer>> = BTreeMap::new();
        self.buffers.iter().for_each(|buffer| streams.entry(buffer.stream).or_default().push(buffer));
        let mut turns = self.turns();
        let traces = streams.into_values().map(|buffers| {
            let mut trace = join(&buffers, word(SNAPSHOT_MODE) != 0);
            let Buffer { tid, cpu: processor, .. } = *buffers[0];
            let known_tid = if tid == u32::MAX { 0 } else { tid };
            let turns =
                turns.remove(&processor).unwrap_or_else(|| vec![(0, processes.pid(known_tid), known_tid)]);
            trace.schedule = schedule(&turns, processes, timebase.filter(|_| settings & word(TSC_BIT) != 0));
            trace.config = Config { cpu, timing, ..Config::default() };
            (if processor == ANY_CPU { TraceScope::None } else { TraceScope::Cpu(processor) }, trace)
        });
        Ok((traces.collect(), timebase))
    }

    /// Whether the trace of a whole processor lacks what tells its threads apart.
    pub(super) fn mixes_threads(&self) -> bool {
        let word =
            |place: usize| self.intel_pt.as_ref().and_then(|words| words.get(place)).copied().unwrap_or(0);
        let mut events = self.events.all.iter().filter(|event| u64::from(event.kind) == word(PMU_TYPE));
        let is_timed = word(TIME_MULTIPLIER) != 0 && events.any(|event| event.config & word(TSC_BIT) != 0);
        let has_switches = || self.happenings.iter().any(|(_, it)| matches!(it, Happening::SwitchedIn));
        self.buffers.iter().any(|buffer| buffer.cpu != ANY_CPU) && !(is_timed && has_switches())
    }

    /// Who ran on each processor.
    fn turns(&self) -> FxHashMap<u32, Vec<Turn>> {
        let mut turns: FxHashMap<u32, Vec<Turn>> = FxHashMap::default();
        let mut vacated = FxHashMap::default();
        for (stamp, happening) in &self.happenings {
            match (happening, stamp.cpu) {
                (Happening::SwitchedOut, Some(cpu)) => _ = vacated.insert(cpu, stamp.time),
                (Happening::SwitchedIn, Some(cpu)) => {
                    // Tracing starts a little before the record of a switch in, and stops after one out.
                    let from = vacated.remove(&cpu).map_or(stamp.time, |out| out.midpoint(stamp.time));
                    turns.entry(cpu).or_default().push((from, stamp.pid, stamp.tid));
                }
                _ => {}
            }
        }
        turns
    }
}

fn join<'a>(buffers: &[&Buffer<'a>], are_snapshots: bool) -> Trace<'a> {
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

/// A trace without times gets its first thread, with that one's last mappings.
fn schedule(turns: &[Turn], processes: &Processes, timebase: Option<Timebase>) -> Vec<(u64, Task)> {
    let Some(timebase) = timebase else {
        let first = turns.first().map(|&(_, pid, tid)| Task {
            pid,
            tid,
            space: processes.spaces_from(pid, u64::MAX).0,
        });
        return first.map(|task| (0, task)).into_iter().collect();
    };
    let mut schedule: Vec<(u64, Task)> = Vec::new();
    for (index, &(from, pid, tid)) in turns.iter().enumerate() {
        let until = turns.get(index + 1).map_or(u64::MAX, |next| next.0);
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
