//! pprof: a gzipped `perftools.profiles.Profile`, with a value for each cost.

use super::id_of;
use crate::annotate;
use flate2::{Compression, write::GzEncoder};
use prost::Message;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::io::{self, Write};
use whycpu_pprof::{File, Function, Label, Line, Location, Mapping, SAMPLE_TAG, Sample, ValueType};
use whycpu_profile::{self as model, Cost, Costs, Id, Position, Profile, Thread, Unit};

/// Samples are compressed in pieces of about this size.
const PIECE_BYTES: usize = 64 << 10;

/// One of the values that each sample has in the file: a cost, multiplied by `scale`.
struct SampleValue<'a> {
    kind: &'a str,
    unit: &'static str,
    cost: Id<Cost>,
    scale: u64,
}

pub(crate) fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let value = |cost| {
        let Cost { name, unit, .. } = &profile.costs[cost];
        let (kind, unit) = match unit {
            Unit::Nanoseconds => (name.trim_end_matches("_ns"), "nanoseconds"),
            Unit::Bytes => (&**name, "bytes"),
            Unit::Count => (&**name, "count"),
        };
        SampleValue { kind, unit, cost, scale: 1 }
    };
    write_values(profile, &profile.costs.ids().map(value).collect::<Vec<_>>(), profile.shown().index(), out)
}

/// Writes the samples on the CPU with the two values that Go's own profiles have, by which scrapers know a CPU profile.
///
/// # Errors
/// `out` cannot be written.
pub fn write_cpu_pprof(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let (cost, period_ns) = (Cost::DEFAULT, period_ns(profile).unwrap_or(0));
    let values = [
        SampleValue { kind: "samples", unit: "count", cost, scale: 1 },
        SampleValue { kind: "cpu", unit: "nanoseconds", cost, scale: period_ns },
    ];
    write_values(profile, &values, 1, out)
}

fn period_ns(profile: &Profile) -> Option<u64> {
    1_000_000_000u64.checked_div(profile.sampling.as_ref()?.rate_hz.into())
}

/// A viewer starts with the value at the index `shown`.
fn write_values(
    profile: &Profile,
    values: &[SampleValue],
    shown: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut out = GzEncoder::new(out, Compression::new(2));
    let mut head = describe(profile, values);
    head.default_sample_type = head.sample_types[shown].kind;
    let (thread_key, pid_key, tid_key) = (head.string("thread"), head.string("pid"), head.string("tid"));
    let labels = profile.threads.iter().map(|thread| {
        let number = |key, id: u32| Label { key, text: 0, number: id.into() };
        let name = Label { key: thread_key, text: head.string(&thread.name), number: 0 };
        vec![name, number(pid_key, profile.processes[thread.process].pid), number(tid_key, thread.tid)]
    });
    let labels: Vec<Vec<Label>> = labels.collect();
    let mut locations = Locations { profile, file: head, ids: FxHashMap::default() };
    let stacks = if profile.has_stacks() { locations.of_samples() } else { locations.of_contexts() };
    out.write_all(&locations.file.encode_to_vec())?;

    let (mut sample, mut piece) = (Sample::default(), Vec::new());
    for (thread, leaf, costs) in stacks.samples {
        if values.iter().all(|value| costs[value.cost] == 0) {
            continue;
        }
        sample.clear();
        sample.locations.push(leaf.location);
        let callers = std::iter::successors(leaf.caller, |&frame| stacks.frames[frame].caller);
        sample.locations.extend(callers.map(|frame| stacks.frames[frame].location));
        sample.values.extend(values.iter().map(|value| costs[value.cost].saturating_mul(value.scale)));
        sample.labels.extend_from_slice(&labels[thread.index()]);
        prost::encoding::message::encode(SAMPLE_TAG, &sample, &mut piece);
        if piece.len() >= PIECE_BYTES {
            out.write_all(&piece)?;
            piece.clear();
        }
    }
    out.write_all(&piece)?;
    out.try_finish()
}

/// The id of a location in the file, under the frame at an index of [`LocatedStacks::frames`].
#[derive(Clone, Copy)]
struct LocatedFrame {
    caller: Option<usize>,
    location: u64,
}

struct LocatedStacks {
    frames: Vec<LocatedFrame>,
    /// What each thread spent with each innermost frame.
    samples: Vec<(Id<Thread>, LocatedFrame, Costs)>,
}

/// Adds a location to the file for each position that a stack has.
struct Locations<'a> {
    profile: &'a Profile,
    file: File,
    ids: FxHashMap<(Id<model::Function>, Position), u64>,
}

impl Locations<'_> {
    /// The location of `frame`, or that of its function's first line if it has no position.
    fn id(&mut self, model::StackFrame { function, position, location }: model::StackFrame) -> u64 {
        let Some(position) = position else { return id_of(function.index()) };
        *self.ids.entry((function, position)).or_insert_with(|| {
            let (id, row) = (id_of(self.file.locations.len()), &self.profile.functions[function]);
            let line = self.profile.line_in(row, location).map_or(0, |at| at.line.into());
            let (mapping, address) =
                (mapping_id(self.profile, row.module), position.address().unwrap_or_default().0);
            let lines = vec![Line { function: id_of(function.index()), line }];
            self.file.locations.push(Location { id, mapping, address, lines });
            id
        })
    }

    fn of_samples(&mut self) -> LocatedStacks {
        let (profile, mut sums) = (self.profile, BTreeMap::<_, Costs>::new());
        let stacks = profile.sampling.iter().flat_map(|sampling| sampling.stacks.iter());
        let frames =
            stacks.map(|it| LocatedFrame { caller: it.parent.map(Id::index), location: self.id(it.step) });
        let frames: Vec<_> = frames.collect();
        for sample in profile.sampling.iter().flat_map(|sampling| &sampling.samples) {
            *sums.entry((profile.contexts[sample.context].thread, sample.stack)).or_default() +=
                &sample.weight;
        }
        let samples = sums
            .into_iter()
            .filter_map(|((thread, stack), costs)| Some((thread, frames[stack?.index()], costs)));
        LocatedStacks { samples: samples.collect(), frames }
    }

    /// A context knows no position. But where a function calls another from one place alone, that is the call's.
    fn of_contexts(&mut self) -> LocatedStacks {
        let (profile, mut only_calls) = (self.profile, FxHashMap::default());
        for (function, row) in profile.functions.rows() {
            for &model::CallSite { position, location, callee, .. } in &row.call_sites {
                let frame = model::StackFrame { function, position, location };
                let only = only_calls.entry((function, callee)).or_insert(frame);
                only.position = only.position.filter(|_| *only == frame);
            }
        }
        // The frame at a context's index is that of its caller, as it calls this context.
        let frames = profile.contexts.iter().map(|context| {
            let Some(parent) = context.parent else { return LocatedFrame { caller: None, location: 0 } };
            let (function, has_caller) =
                (profile.contexts[parent].function, profile.contexts[parent].parent.is_some());
            let call = only_calls.get(&(function, context.function));
            let location = call.map_or(id_of(function.index()), |&call| self.id(call));
            LocatedFrame { caller: has_caller.then_some(parent.index()), location }
        });
        let samples =
            profile.contexts.rows().filter(|(_, context)| !context.costs.is_zero()).map(|(id, context)| {
                let leaf = LocatedFrame {
                    caller: context.parent.map(|_| id.index()),
                    location: id_of(context.function.index()),
                };
                (context.thread, leaf, context.costs.clone())
            });
        LocatedStacks { frames: frames.collect(), samples: samples.collect() }
    }
}

/// pprof takes the first mapping for the program, and Parca refuses ids that are out of order. So the program's module
/// changes ids with the first.
fn mapping_id(profile: &Profile, module: Id<model::Module>) -> u64 {
    let program = profile.processes.first().and_then(|process| process.executable).map_or(0, Id::index);
    id_of(match module.index() {
        0 => program,
        index if index == program => 0,
        index => index,
    })
}

/// Everything but the samples.
fn describe(profile: &Profile, values: &[SampleValue]) -> File {
    let mut file = File { strings: vec![String::new()], ..File::default() };
    for value in values {
        let sample_type = ValueType { kind: file.string(value.kind), unit: file.string(value.unit) };
        file.sample_types.push(sample_type);
    }
    if let Some(period_ns) = period_ns(profile) {
        file.period_type = Some(ValueType { kind: file.string("cpu"), unit: file.string("nanoseconds") });
        file.period = period_ns;
    }
    file.time_nanos = profile.run.started_unix_ns.unwrap_or(0);
    file.duration_nanos = profile.run.duration_ns.unwrap_or(0);
    file.comments = profile.caveats.iter().map(|caveat| file.string(caveat)).collect();
    for (row, module) in profile.modules.rows() {
        let path = file.string(module.path.as_ref().unwrap_or(&module.name));
        let build_id = file.string(module.build_id.as_deref().unwrap_or_default());
        file.mappings.push(Mapping {
            id: mapping_id(profile, row),
            path,
            build_id,
            has_functions: true,
            ..Mapping::default()
        });
    }
    file.mappings.sort_by_key(|mapping| mapping.id);
    let paths: Vec<u64> = profile.source_files.iter().map(|source| file.string(&source.path)).collect();
    for (index, function) in profile.functions.iter().enumerate() {
        let (id, name, home) =
            (id_of(index), file.string(&function.label()), annotate::home(profile, function));
        let (path, line) = home.map_or((0, 0), |home| (paths[home.file.index()], home.line.into()));
        file.functions.push(Function { id, name, system_name: 0, path, start_line: line });
        let mapping = mapping_id(profile, function.module);
        let address = function.address.unwrap_or_default().0;
        file.locations.push(Location { id, mapping, address, lines: vec![Line { function: id, line }] });
    }
    file
}

/// The table of texts in a file.
trait Strings {
    /// Adds `text`, and gives its index.
    fn string(&mut self, text: &str) -> u64;
}

impl Strings for File {
    fn string(&mut self, text: &str) -> u64 {
        if text.is_empty() {
            return 0;
        }
        self.strings.push(text.to_owned());
        self.strings.len() as u64 - 1
    }
}
