//! The JSON summary. Each kind of measurement adds its fields to those that all share.

mod code;
mod costs;
mod culprit;
mod decode;
mod exact;
mod import;
mod sampling;
mod stacks;
mod stat;
mod trace;

use crate::Options;
use crate::stacks::Dump;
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
    #[serde(skip_serializing_if = "Option::is_none")]
    costs: Option<costs::ByName<'a, u64>>,
    #[serde(flatten)]
    fields: Fields,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    inlined_functions: Vec<costs::InlinedRow<'a>>,
    /// The code of the functions that were asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    annotated: Vec<code::Annotated<'a>>,
}

pub(crate) fn write(profile: &Profile, options: &Options, out: &mut dyn Write) -> io::Result<()> {
    match profile.run.kind {
        Kind::Exact => write_with(exact::Summary::of(profile), profile, options, out),
        Kind::Decode => write_with(decode::Summary::of(profile), profile, options, out),
        Kind::Inspect | Kind::Watch => write_with(sampling::Summary::of(profile), profile, options, out),
        Kind::Trace => write_with(trace::Summary::of(profile), profile, options, out),
        Kind::Stacks => write_with(stacks::Summary::of(profile, &Dump::of(profile)), profile, options, out),
        Kind::Import => write_with(import::Summary::of(profile), profile, options, out),
        Kind::Stat => write_with(profile.counters.as_ref().map(stat::Summary::of), profile, options, out),
    }
}

fn write_with(
    fields: impl Serialize,
    profile: &Profile,
    options: &Options,
    out: &mut dyn Write,
) -> io::Result<()> {
    let run = &profile.run;
    let annotated = options.functions.iter().map(|&id| code::Annotated::of(profile, &profile.functions[id]));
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
        costs: (run.kind != Kind::Stat).then(|| costs::ByName::totals(profile)),
        fields,
        inlined_functions: if matches!(run.kind, Kind::Trace | Kind::Stacks) {
            Vec::new()
        } else {
            costs::inlined_functions(profile)
        },
        annotated: annotated.collect(),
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
