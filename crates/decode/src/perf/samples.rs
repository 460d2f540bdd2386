//! perf's samples as a profile.

use super::events::{Event, SECOND, Sample as Recorded};
use super::{Processes, Recording, SAMPLE, records};
use crate::code::{CodeMap, Search, folder_of};
use anyhow::{Context as _, Result};
use rustc_hash::FxHashMap;
use std::path::Path;
use whycpu_address::{LinkAddress, RunAddress};
use whycpu_profile::{
    CUT_STACK, CallPath, Cost, CostTable, Function, Id, Kind, Position, Process, Profile, RawSample, Run,
    Sampling, StackFrame, Stacks, Thread, ThreadActivity,
};
use whycpu_symbols::{Catalog, Code, Ending, Registers, Unwinder};
use whycpu_text::{counted, share};

/// Entries of a call chain from here up are no addresses, but say whose addresses follow.
const FIRST_MARKER: u64 = -4095i64 as u64;

/// The profile of the samples in the perf.data file at `path`, whose contents are `file`.
///
/// # Errors
/// The file is damaged or has no samples.
pub fn sampled_profile(file: &[u8], path: &Path, search: Search) -> Result<Profile> {
    let recording = Recording::read(file)?;
    let counts = &recording.samples_by_event;
    let chosen =
        (0..counts.len()).rev().max_by_key(|&index| counts[index]).context(match recording.intel_pt {
            Some(_) => "it has an Intel PT trace and no samples; open it with `whycpu decode`",
            None => "it has no samples; record for longer, or while the target is busy",
        })?;
    let mut code = CodeMap::new(search);
    let processes = Processes::replay(&recording, folder_of(path), &mut code)?;
    let event = &recording.events.all[chosen];
    let can_unwind = recording.architecture.as_deref().is_none_or(|it| it == std::env::consts::ARCH);
    let mut builder =
        Builder { code: &code, processes: &processes, event, can_unwind, rows: Rows::default() };
    records::for_each(recording.data, |record, _| {
        if record.kind == SAMPLE
            && recording.events.of_sample(record.body) == Some(chosen)
            && code.spaces.check_work().is_ok()
            && let Some(sample) = event.sample(record.body)
        {
            builder.add(&sample);
        }
    })?;
    code.spaces.check_work()?;
    let mut profile = builder.finish();
    let name = path.display().to_string();
    profile.caveats.extend(recording.caveats(&name));
    let all: u64 = counts.iter().sum();
    let event_name = event.name.as_deref().unwrap_or("the most frequent event");
    if counts[chosen] < all {
        profile.caveats.push(format!(
            "Only the samples of {event_name} are shown, {} of all.",
            share(counts[chosen], all)
        ));
    }
    if let Some(sampling) = &mut profile.sampling {
        sampling.lost_samples = recording.lost.into_iter().max();
    }
    profile.run = Run {
        kind: Kind::Inspect,
        target: name,
        host: recording.host.unwrap_or_default(),
        architecture: recording.architecture.unwrap_or(std::env::consts::ARCH.into()),
        settings: event.name.iter().map(|name| ("event".into(), name.clone())).collect(),
        ..profile.run
    };
    Ok(profile)
}

struct Builder<'a> {
    code: &'a CodeMap,
    processes: &'a Processes,
    event: &'a Event,
    can_unwind: bool,
    rows: Rows,
}

#[derive(Default)]
struct Rows {
    profile: Profile,
    sampling: Sampling,
    catalog: Catalog,
    stacks: Stacks,
    samples: Vec<RawSample>,
    unwinder: Unwinder,
    processes: FxHashMap<u32, Id<Process>>,
    threads: FxHashMap<(u32, u32), Id<Thread>>,
    /// By space and address: the function, and the link-time address if an ELF file holds it.
    places: FxHashMap<(u32, u64), (Id<Function>, Option<u64>)>,
    /// Why each file that has samples is missing.
    missing: std::collections::BTreeMap<String, String>,
}

impl Builder<'_> {
    fn add(&mut self, sample: &Recorded) {
        let (space, _) = self.processes.spaces_from(sample.stamp.pid, sample.stamp.time);
        let (addresses, is_complete) = self.addresses(space, sample);
        let thread = self.thread(sample);
        let cut = (is_complete == Some(false)).then(|| {
            let module = self.code.module(&mut self.rows.catalog, &mut self.rows.profile, None);
            self.rows.catalog.named(&mut self.rows.profile, module, CUT_STACK, None)
        });
        let places: Vec<_> = addresses.iter().rev().map(|&address| self.place(space, address)).collect();
        let Rows { sampling, stacks, samples, .. } = &mut self.rows;
        let frame = |(function, linked): (_, Option<u64>)| StackFrame {
            function,
            position: linked.map(LinkAddress).map(Position::at),
            location: None,
        };
        let mut frames = cut.map(|cut| (cut, None)).into_iter().chain(places).map(frame);
        let Some(step) = frames.next_back() else { return };
        let stack = CallPath { parent: stacks.extend(None, frames), step };
        samples.push(RawSample { time_us: sample.stamp.time / 1000, thread, stack, weight: 1.into() });
        sampling.complete_stacks += u64::from(is_complete == Some(true));
    }

    /// The addresses of a stack, innermost first, and whether they reach its root where that can be told.
    fn addresses(&mut self, space: u32, sample: &Recorded) -> (Vec<u64>, Option<bool>) {
        let mut addresses = Vec::new();
        let mut is_caller = false;
        for entry in sample.chain.numbers() {
            addresses.extend((entry < FIRST_MARKER).then(|| entry.wrapping_sub(is_caller.into())));
            is_caller = entry < FIRST_MARKER;
        }
        let mut is_complete = None;
        if self.can_unwind && !sample.stack.is_empty() {
            let value = |bit: u32| {
                let recorded = self.event.user_registers;
                let place = (recorded & ((1 << bit) - 1)).count_ones() as usize;
                sample.registers.numbers().nth(place).filter(|_| recorded >> bit & 1 == 1).unwrap_or(0)
            };
            let values: Vec<u64> =
                (0..64).filter(|bit| Registers::PERF_MASK >> bit & 1 == 1).map(value).collect();
            let code_at = |RunAddress(address)| match self
                .code
                .spaces
                .find(space, address)
                .map(|(it, _)| self.code.source(it))
            {
                Some(source) => source.image.map_or(Code::Generated, |it| {
                    Code::Image(it, LinkAddress(address.wrapping_sub(source.shift)))
                }),
                None => Code::Unmapped,
            };
            let mut frames = Vec::new();
            let ending =
                self.rows.unwinder.unwind(code_at, Registers::from_perf(&values), sample.stack, &mut frames);
            addresses.retain(|address| address >> 63 == 1);
            addresses.extend(frames.iter().map(|frame| frame.address.0));
            is_complete = Some(ending == Ending::Root);
        }
        if addresses.is_empty() {
            addresses.push(sample.ip);
        }
        (addresses, is_complete)
    }

    fn place(&mut self, space: u32, address: u64) -> (Id<Function>, Option<u64>) {
        let Rows { profile, catalog, places, missing, .. } = &mut self.rows;
        *places.entry((space, address)).or_insert_with(|| {
            let mapping = self.code.spaces.find(space, address).map(|(mapping, _)| mapping);
            let source = mapping.map(|mapping| self.code.source(mapping));
            let linked =
                source.as_ref().filter(|it| it.image.is_some()).map(|it| address.wrapping_sub(it.shift));
            if linked.is_some()
                || mapping.is_some_and(|mapping| self.code.known_name(mapping, address).is_some())
            {
                return (self.code.function(catalog, profile, mapping, address), linked);
            }
            let why = mapping.and_then(|mapping| self.code.why_missing(mapping));
            missing.extend(
                source.zip(why).map(|(source, why)| (source.file.identity.path.clone(), why.to_owned())),
            );
            let module = self.code.module(catalog, profile, mapping);
            let name = profile.modules[module].name.clone();
            (catalog.named(profile, module, &name, None), None)
        })
    }

    fn thread(&mut self, sample: &Recorded) -> Id<Thread> {
        let Rows { profile, sampling, processes, threads, .. } = &mut self.rows;
        let (pid, tid, time) = (sample.stamp.pid, sample.stamp.tid, sample.stamp.time);
        let name = |tid| self.processes.name(tid).unwrap_or_default().to_owned();
        let thread = *threads.entry((pid, tid)).or_insert_with(|| {
            let new = || profile.processes.add(Process { pid, name: name(pid), ..Process::default() });
            let thread = profile.threads.add(Thread {
                process: *processes.entry(pid).or_insert_with(new),
                tid,
                name: name(tid),
            });
            sampling.threads.push(ThreadActivity { first_seen_ns: time, ..ThreadActivity::new(thread) });
            thread
        });
        let activity = &mut sampling.threads[thread.index()];
        if let Some(period) = self.event.rate_hz().map(|rate| SECOND / u64::from(rate)) {
            let in_kernel = if sample.ip >> 63 == 1 { period } else { 0 };
            *activity.user_ns.get_or_insert(0) += period - in_kernel;
            activity.kernel_ns =
                (!self.event.excludes_kernel).then(|| activity.kernel_ns.unwrap_or(0) + in_kernel);
        }
        (activity.first_seen_ns, activity.last_seen_ns) =
            (activity.first_seen_ns.min(time), activity.last_seen_ns.max(time));
        thread
    }

    fn finish(self) -> Profile {
        let Rows { mut profile, mut sampling, mut catalog, missing, stacks, mut samples, .. } = self.rows;
        let start = sampling.threads.iter().map(|thread| thread.first_seen_ns).min().unwrap_or(0);
        for thread in &mut sampling.threads {
            (thread.first_seen_ns, thread.last_seen_ns) =
                (thread.first_seen_ns - start, thread.last_seen_ns - start);
        }
        samples.iter_mut().for_each(|sample| sample.time_us -= start / 1000);
        profile.run.duration_ns = sampling.threads.iter().map(|thread| thread.last_seen_ns).max();
        sampling.rate_hz = self.event.rate_hz().unwrap_or(0);
        profile.caveats.extend(caveats(self.event));
        if !missing.is_empty() {
            let files: Vec<String> =
                missing.iter().take(8).map(|(path, why)| format!("{path} ({why})")).collect();
            let count = counted(missing.len() as u64, "module");
            profile.caveats.push(format!("The functions of {count} have no names: {}.", files.join(", ")));
        }
        (profile.costs, profile.sampling) = (CostTable::new(Cost::samples()), Some(sampling));
        profile.derive_from_samples(&stacks.rows, samples);
        catalog.finish(&mut profile);
        profile
    }
}

fn caveats(event: &Event) -> impl Iterator<Item = String> {
    let time = match event.rate_hz() {
        Some(_) => "CPU times are estimated from the number of samples.".into(),
        None => format!("A sample stands for {}, and tells nothing of time.", counted(event.period, "event")),
    };
    let stacks = match (event.has_stacks(), event.has_stack_copies()) {
        (_, true) => None,
        (true, _) => {
            Some("Stacks follow frame pointers, so they may miss callers, and none counts as complete.")
        }
        _ => Some("The samples have no stacks; `perf record --call-graph dwarf` adds them."),
    };
    [time].into_iter().chain(stacks.map(String::from))
}
