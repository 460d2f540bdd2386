//! pprof: a gzipped `perftools.profiles.Profile`, with a value for each cost.

use super::id_of;
use super::pprof_schema::{File, Function, Label, Line, Location, Mapping, Sample, ValueType};
use crate::annotate;
use flate2::{Compression, write::GzEncoder};
use prost::Message;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::io::{self, Write};
use whycpu_profile::{self as model, Costs, Id, Position, Profile, Thread, Unit};

/// Samples are compressed in pieces of about this size.
const PIECE_BYTES: usize = 64 << 10;
const SAMPLE_TAG: u32 = 2;

pub(crate) fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let mut out = GzEncoder::new(out, Compression::new(2));
    let mut head = describe(profile);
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
        sample.clear();
        sample.locations.push(leaf.location);
        let callers = std::iter::successors(leaf.caller, |&frame| stacks.frames[frame].caller);
        sample.locations.extend(callers.map(|frame| stacks.frames[frame].location));
        sample.values.extend(profile.costs.ids().map(|cost| costs[cost]));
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
            let (mapping, address) = (id_of(row.module.index()), position.address().unwrap_or_default().0);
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

/// Everything but the samples.
fn describe(profile: &Profile) -> File {
    let mut file = File { strings: vec![String::new()], ..File::default() };
    for cost in profile.costs.iter() {
        let (kind, unit) = match cost.unit {
            Unit::Nanoseconds => (cost.name.trim_end_matches("_ns"), "nanoseconds"),
            Unit::Bytes => (&*cost.name, "bytes"),
            Unit::Count => (&*cost.name, "count"),
        };
        let sample_type = ValueType { kind: file.string(kind), unit: file.string(unit) };
        file.sample_types.push(sample_type);
    }
    file.default_sample_type = file.sample_types[profile.shown().index()].kind;
    if let Some(sampling) = profile.sampling.as_ref().filter(|sampling| sampling.rate_hz > 0) {
        file.period_type = Some(ValueType { kind: file.string("cpu"), unit: file.string("nanoseconds") });
        file.period = 1_000_000_000 / u64::from(sampling.rate_hz);
    }
    file.time_nanos = profile.run.started_unix_ns.unwrap_or(0);
    file.duration_nanos = profile.run.duration_ns.unwrap_or(0);
    file.comments = profile.caveats.iter().map(|caveat| file.string(caveat)).collect();
    for (index, module) in profile.modules.iter().enumerate() {
        let path = file.string(module.path.as_ref().unwrap_or(&module.name));
        let build_id = file.string(module.build_id.as_deref().unwrap_or_default());
        file.mappings.push(Mapping { id: id_of(index), path, build_id, has_functions: true });
    }
    // pprof takes the first mapping for the program.
    if let Some(executable) = profile.processes.first().and_then(|process| process.executable) {
        file.mappings.swap(0, executable.index());
    }
    let paths: Vec<u64> = profile.source_files.iter().map(|source| file.string(&source.path)).collect();
    for (index, function) in profile.functions.iter().enumerate() {
        let (id, name, home) =
            (id_of(index), file.string(&function.label()), annotate::home(profile, function));
        let (path, line) = home.map_or((0, 0), |home| (paths[home.file.index()], home.line.into()));
        file.functions.push(Function { id, name, path, start_line: line });
        let mapping = id_of(function.module.index());
        let address = function.address.unwrap_or_default().0;
        file.locations.push(Location { id, mapping, address, lines: vec![Line { function: id, line }] });
    }
    file
}

impl File {
    fn string(&mut self, text: &str) -> u64 {
        if text.is_empty() {
            return 0;
        }
        self.strings.push(text.to_owned());
        self.strings.len() as u64 - 1
    }
}
