//! Makes a profile of the samples in a perf.data file, with a cost for each event.

mod addresses;
mod costs;
mod event_names;
mod frames;
mod generated;
mod threads;
mod weights;

use crate::code::{CodeMap, Search, folder_of};
use crate::perf::{PerfFile, Processes, RecordedEvent, SampleRecord};
use addresses::{Completeness, StackReader};
use anyhow::{Result, ensure};
use costs::EventCosts;
use frames::FrameNamer;
use generated::GeneratedNames;
use linux_perf_event_reader::SampleFormat;
use std::path::Path;
use threads::SampledThreads;
use weights::Weigher;
use whycpu_profile::{CallPath, Cost, Costs, Kind, Profile, RawSample, Run, Sampling, Stacks};

/// The sum of all periods stays below this, so that no sum in a view can overflow. It is 146 years of a clock.
const MAX_TOTAL_WEIGHT: u64 = 1 << 62;
/// `perf record --off-cpu` appends its samples with made-up times from here up.
const FIRST_MADE_UP_TIME: u64 = u64::MAX << 32;

/// The profile of the samples in the perf.data file at `path`, whose contents are `file`.
///
/// # Errors
/// The file is damaged or has no samples.
pub fn sampled_profile(file: &[u8], path: &Path, search: Search) -> Result<Profile> {
    let recording = PerfFile::read(file)?;
    ensure!(
        recording.has_samples(),
        match recording.intel_pt {
            Some(_) => "it has an Intel PT trace and no samples; open it with `whycpu decode`",
            None => "it has no samples; record for longer, or while the target is busy",
        }
    );
    let costs = EventCosts::of(&recording)?;
    let mut code = CodeMap::new(search);
    let processes = Processes::replay(&recording, folder_of(path), &mut code)?;
    let kernel = processes.kernel_mapping.unwrap_or_else(|| code.add_unknown_kernel());
    let generated = GeneratedNames::new(&recording, &processes, &code, folder_of(path));
    let mut builder = Builder {
        costs: &costs,
        processes: &processes,
        weigher: Weigher::new(&recording.events),
        reader: StackReader::new(&recording, &code),
        namer: FrameNamer::new(&code, kernel, generated),
        threads: SampledThreads::new(&processes),
        profile: Profile::default(),
        stacks: Stacks::default(),
        samples: Vec::new(),
        complete_stacks: 0,
        total_weight: 0,
        latest_time: 0,
    };
    recording.for_each_sample(|sample| {
        if code.spaces.check_work().is_ok() {
            builder.add(sample);
        }
    })?;
    code.spaces.check_work()?;
    ensure!(builder.total_weight < MAX_TOTAL_WEIGHT, "the periods of its samples are too large to be true");

    let mut profile = builder.finish(&recording);
    let target = path.display().to_string();
    profile.caveats.extend(recording.caveats(&target));
    profile.run = Run {
        kind: Kind::Inspect,
        target,
        host: recording.host.clone().unwrap_or_default(),
        architecture: recording.architecture.clone().unwrap_or(std::env::consts::ARCH.into()),
        settings: [("event".into(), profile.costs[Cost::DEFAULT].name.clone())].into(),
        ..profile.run
    };
    Ok(profile)
}

struct Builder<'a> {
    costs: &'a EventCosts<'a>,
    processes: &'a Processes,
    weigher: Weigher<'a>,
    reader: StackReader<'a>,
    namer: FrameNamer<'a>,
    threads: SampledThreads<'a>,
    profile: Profile,
    stacks: Stacks,
    /// Their times are still on perf's clock.
    samples: Vec<RawSample>,
    complete_stacks: u64,
    total_weight: u64,
    latest_time: u64,
}

impl Builder<'_> {
    fn add(&mut self, sample: &SampleRecord) {
        let mut weight = Costs::default();
        self.weigher.weigh(sample, |event, period| {
            self.total_weight = self.total_weight.saturating_add(period);
            if let Some(cost) = self.costs.of_event(event) {
                weight.add(cost, period);
            }
        });
        if weight.is_zero() {
            return;
        }
        let time = if sample.time < FIRST_MADE_UP_TIME { sample.time } else { self.latest_time };
        self.latest_time = self.latest_time.max(time);
        let (space, _) = self.processes.spaces_from(sample.pid, time);
        let (addresses, completeness) = self.reader.read(space, sample);
        let Some((&innermost, callers)) = addresses.split_first() else { return };
        let profile = &mut self.profile;
        let root =
            (completeness == Completeness::Cut).then(|| self.stacks.child(None, self.namer.cut(profile)));
        let mut frame = |address| self.namer.frame(profile, space, address, sample);
        let parent = self.stacks.extend(root, callers.iter().rev().map(|&address| frame(address)));
        let stack = CallPath { parent, step: frame(innermost) };

        let thread = self.threads.note(profile, sample, time, self.costs.cpu_time(sample, &weight));
        self.complete_stacks += u64::from(completeness == Completeness::Whole && weight.default_cost() > 0);
        self.samples.push(RawSample { time_us: time / 1000, thread, stack, weight });
    }

    fn finish(self, recording: &PerfFile) -> Profile {
        let Self { costs, mut profile, mut samples, .. } = self;
        let (start, threads) = self.threads.finish(costs.timer());
        samples.iter_mut().for_each(|sample| sample.time_us -= start / 1000);
        profile.run.duration_ns = threads.iter().map(|thread| thread.last_seen_ns).max();
        profile.costs = costs.table.clone();
        profile.sampling = Some(Sampling {
            rate_hz: costs.rate_hz().unwrap_or(0),
            lost_samples: Some(recording.lost_records()),
            complete_stacks: self.complete_stacks,
            threads,
            ..Sampling::default()
        });
        profile.caveats.push(costs.caveat());
        profile.caveats.extend(caveat_on_stacks(costs.default_sampler()).map(String::from));
        profile.derive_from_samples(&self.stacks.rows, samples);
        self.namer.finish(&mut profile);
        profile
    }
}

fn caveat_on_stacks(event: &RecordedEvent) -> Option<&'static str> {
    match event.attributes.sample_format {
        fields if fields.contains(SampleFormat::STACK_USER) => None,
        fields if fields.contains(SampleFormat::CALLCHAIN) => {
            Some("Stacks follow frame pointers, so they may miss callers, and none counts as complete.")
        }
        _ => Some("The samples have no stacks; `perf record --call-graph dwarf` adds them."),
    }
}
