//! The cost that each event adds to, which cost is the default, and which tells CPU time.

use super::event_names::{EventName, counts_cycles};
use super::weights::Weigher;
use crate::perf::{PerfFile, RecordedEvent, SECOND, SampleRecord};
use anyhow::{Context, Result};
use linux_perf_event_reader::constants::{PERF_COUNT_SW_DUMMY, PERF_TYPE_SOFTWARE};
use linux_perf_event_reader::{SampleFormat, SamplingPolicy};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use whycpu_profile::{Cost, CostTable, Costs, Id, Unit};

/// An event that never happened has a cost of 0, unless there are more events than this, as with `-e 'syscalls:*'`.
const FEW_EVENTS: usize = 32;
/// The event of `perf record --off-cpu`, whose periods are nanoseconds.
const OFF_CPU: &str = "offcpu-time";

pub(super) struct EventCosts<'a> {
    pub table: CostTable,
    events: &'a [RecordedEvent],
    /// By event.
    costs: Vec<Option<Id<Cost>>>,
    /// By event: whether it is a clock or counts cycles.
    measures_cpu: Vec<bool>,
    /// The event that took most of the default cost's samples.
    default_sampler: &'a RecordedEvent,
    /// The cost that CPU times come from, and one of its events.
    timer: Option<(Id<Cost>, &'a RecordedEvent)>,
}

/// The events that make one cost: a single one, or one for each kind of core of a hybrid CPU.
struct EventSum {
    name: String,
    events: Vec<usize>,
    samples: u64,
}

impl<'a> EventCosts<'a> {
    pub fn of(recording: &'a PerfFile) -> Result<Self> {
        let events = &recording.events.all[..];
        let measures_cpu: Vec<bool> =
            events.iter().map(|event| event.is_clock() || counts_cycles(event)).collect();
        let tallies = tally_samples(recording)?;
        let mut sums = sums(events, &tallies);
        let keeps_unused = events.len() <= FEW_EVENTS && recording.intel_pt.is_none();
        sums.retain(|sum| sum.samples > 0 || (keeps_unused && !is_dummy(&events[sum.events[0]])));

        let rank = |sum: &EventSum| Reverse((sum.samples > 0 && measures_cpu[sum.events[0]], sum.samples));
        let default = (0..sums.len()).min_by_key(|&index| rank(&sums[index])).context("it has no samples")?;
        sums[..=default].rotate_right(1);
        let sampler = |sum: &EventSum| {
            let busiest = sum.events.iter().max_by_key(|&&event| tallies[event].samples);
            busiest.map_or(0, |&event| tallies[event].sampler)
        };
        // A clock tells the time itself. Cycles do so only if the kernel adjusts their period to a steady rate.
        let timers = sums.iter().enumerate().filter(|(_, sum)| sum.samples > 0 && measures_cpu[sampler(sum)]);
        let timer = timers
            .map(|(index, sum)| (Id::new(index), &events[sum.events[0]], sum))
            .filter(|(_, event, sum)| {
                event.is_clock() || (measures_cpu[sum.events[0]] && event.rate_hz().is_some())
            })
            .min_by_key(|(_, event, sum)| Reverse((event.is_clock(), sum.samples)))
            .map(|(cost, event, _)| (cost, event));

        let mut costs = vec![None; events.len()];
        for (index, sum) in sums.iter().enumerate() {
            sum.events.iter().for_each(|&event| costs[event] = Some(Id::new(index)));
        }
        let table = CostTable::of(sums.iter().map(|sum| {
            let is_time = events[sum.events[0]].is_clock() || sum.name == OFF_CPU;
            Cost::event(&sum.name, if is_time { Unit::Nanoseconds } else { Unit::Count })
        }));
        let default_sampler = &events[sampler(&sums[0])];
        Ok(Self {
            table: table.context("it has no samples")?,
            events,
            costs,
            measures_cpu,
            default_sampler,
            timer,
        })
    }

    pub fn of_event(&self, event: usize) -> Option<Id<Cost>> {
        self.costs[event]
    }

    /// The event that took the samples of the default cost. In a group that is the leader.
    pub fn default_sampler(&self) -> &RecordedEvent {
        self.default_sampler
    }

    /// The samples of the default cost for each second on a CPU, if they come at a steady rate.
    pub fn rate_hz(&self) -> Option<u32> {
        let event = self.default_sampler;
        event.rate_hz().filter(|_| event.is_clock() || counts_cycles(event))
    }

    /// The event that CPU times come from, if any tells them.
    pub fn timer(&self) -> Option<&RecordedEvent> {
        Some(self.timer?.1)
    }

    /// The nanoseconds of CPU time that `sample`, which has `weight`, stands for.
    pub fn cpu_time(&self, sample: &SampleRecord, weight: &Costs) -> u64 {
        match self.timer.filter(|&(cost, _)| weight[cost] > 0 && self.measures_cpu[sample.event]) {
            Some((cost, timer)) if timer.is_clock() => weight[cost],
            Some(_) => self.events[sample.event].rate_hz().map_or(0, |rate| SECOND / u64::from(rate)),
            None => 0,
        }
    }

    /// Says how far the CPU times can be trusted.
    pub fn caveat(&self) -> String {
        match self.timer {
            Some((cost, _)) => {
                format!("CPU times are estimated from the samples of {}.", self.table[cost].name)
            }
            None => "These samples tell nothing of CPU time; `perf record -e cpu-clock` does.".into(),
        }
    }
}

impl RecordedEvent {
    /// The samples for each second, where the kernel keeps that steady while the event happens.
    fn rate_hz(&self) -> Option<u32> {
        let rate = match self.attributes.sampling_policy {
            SamplingPolicy::Frequency(rate) => rate,
            SamplingPolicy::Period(period) if self.is_clock() => SECOND / period,
            _ => return None,
        };
        rate.try_into().ok().filter(|&rate| rate > 0)
    }
}

/// perf adds this event only to be told of mappings and threads.
fn is_dummy(event: &RecordedEvent) -> bool {
    (event.kind, event.config) == (PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY)
}

/// How many samples stand for some of an event, and which event took them.
#[derive(Clone, Copy)]
struct SampleTally {
    samples: u64,
    sampler: usize,
}

/// By event.
fn tally_samples(recording: &PerfFile) -> Result<Vec<SampleTally>> {
    let own = recording.records_by_event.iter().enumerate();
    let mut tallies: Vec<_> = own.map(|(sampler, &samples)| SampleTally { samples, sampler }).collect();
    if recording.events.all.iter().any(|event| event.attributes.sample_format.contains(SampleFormat::READ)) {
        tallies.iter_mut().for_each(|tally| tally.samples = 0);
        let mut weigher = Weigher::new(&recording.events);
        recording.for_each_sample(|sample| {
            weigher.weigh(sample, |event, _| {
                tallies[event] = SampleTally { samples: tallies[event].samples + 1, sampler: sample.event };
            });
        })?;
    }
    Ok(tallies)
}

/// Adds up the events that count the same on different kinds of core, and gives each sum a name of its own.
fn sums(events: &[RecordedEvent], tallies: &[SampleTally]) -> Vec<EventSum> {
    let mut sums: Vec<EventSum> = Vec::new();
    // By what is counted: the latest sum of it, and the kinds of core that this sum has.
    let mut open: FxHashMap<String, (usize, Vec<_>)> = FxHashMap::default();
    for (index, event) in events.iter().enumerate() {
        let (name, samples) = (EventName::of(event), tallies[index].samples);
        let cores = (name.core_pmu.clone(), event.core_pmu_type());
        let is_per_core = cores != (None, None);
        match open.get_mut(&name.subject()).filter(|(_, seen)| is_per_core && !seen.contains(&cores)) {
            Some((sum, seen)) if seen.len() < FEW_EVENTS => {
                seen.push(cores);
                let sum = &mut sums[*sum];
                sum.name = EventName::of(&events[sum.events[0]]).on_all_cores();
                sum.events.push(index);
                sum.samples += samples;
            }
            _ => {
                open.extend(is_per_core.then(|| (name.subject(), (sums.len(), vec![cores]))));
                sums.push(EventSum { name: name.whole, events: vec![index], samples });
            }
        }
    }
    let mut uses: FxHashMap<String, u32> = FxHashMap::default();
    for sum in &mut sums {
        let count = *uses.entry(sum.name.clone()).and_modify(|count| *count += 1).or_insert(1);
        if count > 1 {
            sum.name = format!("{}#{count}", sum.name);
        }
    }
    sums
}
