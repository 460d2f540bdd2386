//! The JSON summary. Each kind of measurement adds its fields to those that all share.

mod code;
mod decode;
mod exact;
mod sampling;
mod stat;
mod trace;

use crate::Options;
use serde::Serialize;
use std::io::{self, Write};
use whycpu_profile::{Ending, Kind, Listing, Profile};

/// The version of the summary's layout.
pub const SCHEMA: u32 = 1;

#[derive(Serialize)]
struct Summary<'a, Fields> {
    schema: u32,
    kind: Kind,
    target: &'a str,
    arguments: Option<&'a [String]>,
    host: Option<&'a str>,
    started_unix_ns: Option<u64>,
    duration_ns: Option<u64>,
    ending: Ending,
    settings: std::collections::BTreeMap<&'a str, &'a str>,
    caveats: &'a [String],
    #[serde(flatten)]
    fields: Fields,
}

/// The fields of a kind, and the code of the functions that were asked for.
#[derive(Serialize)]
struct WithCode<'a, Fields> {
    #[serde(flatten)]
    fields: Fields,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    annotated: Vec<code::Annotated<'a>>,
}

struct Sink<'a> {
    options: &'a Options,
    out: &'a mut dyn Write,
}

pub(crate) fn write(profile: &Profile, options: &Options, out: &mut dyn Write) -> io::Result<()> {
    fn summary(profile: &Profile, fields: impl Serialize, Sink { options, out }: Sink) -> io::Result<()> {
        let annotated =
            options.functions.iter().map(|&id| code::Annotated::of(profile, &profile.functions[id]));
        self::summary(profile, WithCode { fields, annotated: annotated.collect() }, out)
    }
    let out = Sink { options, out };
    match profile.run.kind {
        Kind::Exact => summary(profile, exact::Summary::of(profile), out),

        Kind::Decode => summary(profile, decode::Summary::of(profile), out),

        Kind::Inspect | Kind::Watch => summary(profile, sampling::Summary::of(profile), out),

        Kind::Trace => summary(profile, trace::Summary::of(profile), out),

        Kind::Stat => summary(profile, profile.counters.as_ref().map(stat::Summary::of), out),
    }
}

/// Writes the fields that every summary has, followed by `fields`.
///
/// # Errors
/// `out` fails.
pub fn summary(profile: &Profile, fields: impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    let run = &profile.run;
    let summary = Summary {
        schema: SCHEMA,
        kind: run.kind,
        target: &run.target,
        arguments: (!run.arguments.is_empty()).then_some(&run.arguments),
        host: (!run.host.is_empty()).then_some(&run.host),
        started_unix_ns: run.started_unix_ns,
        duration_ns: run.duration_ns,
        ending: run.ending,
        settings: run.settings.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect(),
        caveats: &profile.caveats,
        fields,
    };
    pretty(&summary, out)
}

/// Writes the list of events and metrics.
///
/// # Errors
/// `out` fails.
pub fn events(listing: &Listing, out: &mut dyn Write) -> io::Result<()> {
    #[derive(Serialize)]
    struct Events<'a> {
        schema: u32,
        kind: &'a str,
        #[serde(flatten)]
        listing: &'a Listing,
    }
    pretty(&Events { schema: SCHEMA, kind: "events", listing }, out)
}

/// Writes `value` with a line for each field.
pub(crate) fn pretty(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    let mut out = io::BufWriter::new(out);
    serde_json::to_writer_pretty(&mut out, value)?;
    out.write_all(b"\n")?;
    out.flush()
}
