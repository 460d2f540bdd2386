//! pprof: a gzipped `perftools.profiles.Profile`, with one sample for each calling context.

use super::id_of;
use crate::annotate;
use flate2::{Compression, write::GzEncoder};
use prost::Message;
use std::io::{self, Write};
use whycpu_profile::{Kind, Profile};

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
    out.write_all(&head.encode_to_vec())?;

    let (mut sample, mut piece) = (Sample::default(), Vec::new());
    for (id, context) in profile.contexts.rows().filter(|(_, context)| context.costs[profile.shown()] > 0) {
        sample.clear();
        sample.locations.extend(profile.stack(id).map(|frame| id_of(frame.function.index())));
        sample.values.push(context.costs[profile.shown()]);
        sample.labels.extend_from_slice(&labels[context.thread.index()]);
        prost::encoding::message::encode(SAMPLE_TAG, &sample, &mut piece);
        if piece.len() >= PIECE_BYTES {
            out.write_all(&piece)?;
            piece.clear();
        }
    }
    out.write_all(&piece)?;
    out.try_finish()
}

/// Everything but the samples.
fn describe(profile: &Profile) -> File {
    let mut file = File { strings: vec![String::new()], ..File::default() };
    let (kind, unit) = match profile.run.kind {
        Kind::Exact | Kind::Decode => ("instructions", "count"),
        Kind::Trace => ("wall", "nanoseconds"),
        _ => ("samples", "count"),
    };
    file.sample_types = vec![ValueType { kind: file.string(kind), unit: file.string(unit) }];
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
        let (id, name, home) = (id_of(index), file.string(&function.name), annotate::home(profile, function));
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

// The part of profile.proto that we write. Its int64 and uint64 are the same on the wire.

#[derive(Message)]
struct File {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,

    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(uint64, tag = "9")]
    time_nanos: u64,
    #[prost(uint64, tag = "10")]
    duration_nanos: u64,
    #[prost(message, optional, tag = "11")]
    period_type: Option<ValueType>,
    #[prost(uint64, tag = "12")]
    period: u64,
    #[prost(uint64, repeated, tag = "13")]
    comments: Vec<u64>,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    kind: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
    #[prost(message, repeated, tag = "3")]
    labels: Vec<Label>,
}

#[derive(Clone, Message)]
struct Label {
    #[prost(uint64, tag = "1")]
    key: u64,
    #[prost(uint64, tag = "2")]
    text: u64,
    #[prost(uint64, tag = "3")]
    number: u64,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "5")]
    path: u64,
    #[prost(uint64, tag = "6")]
    build_id: u64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(uint64, tag = "3")]
    address: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(uint64, tag = "2")]
    line: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    path: u64,
    #[prost(uint64, tag = "5")]
    start_line: u64,
}
