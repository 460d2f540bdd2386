//! One run of `whycpu decode`.

use crate::calls::{ListingDetails, TraceProfiler};
use crate::code::CodeMap;
use crate::input::{Contents, Input, Request};
use crate::{ips, packets};
use anyhow::{Context, Result, ensure};
use std::io::{self, Write};
use std::path::PathBuf;
use whycpu_profile::{Kind, Profile, Run};
use whycpu_pt::flow::{Decoder, Wants};
use whycpu_text::listing::Choices;

/// What is written while decoding.
#[derive(Clone, Copy, Debug)]
pub enum View<'a> {
    /// The call listing.
    Calls(&'a Choices, ListingDetails),
    /// The address of every instruction.
    Addresses,
    /// Every packet. No instruction is counted.
    Packets,
}

/// Decodes the traces into a profile, and writes `view` to `out` if there is one. `progress` is told, again
/// and again, how many more bytes are done and how many there are in all.
///
/// # Errors
/// A file that was named cannot be used, or `out` fails. What is wrong inside a trace is in the profile.
pub fn decode(
    request: &Request,
    view: View,
    out: Option<&mut dyn Write>,
    progress: &dyn Fn(u64, u64),
) -> Result<Profile> {
    let mut code = CodeMap::new(request.search.clone());
    request.elf.iter().try_for_each(|spec| code.add_elf(spec))?;
    request.raw.iter().try_for_each(|spec| code.add_raw(spec))?;
    let cannot = |path: &PathBuf| format!("cannot decode {}", path.display());
    let contents = request.inputs.iter().map(|path| Contents::open(path).with_context(|| cannot(path)));
    let contents = contents.collect::<Result<Vec<_>>>()?;
    let inputs = request.inputs.iter().zip(&contents);
    let inputs = inputs
        .map(|(path, bytes)| Input::read(path, bytes, request, &mut code).with_context(|| cannot(path)));
    let mut inputs = inputs.collect::<Result<Vec<_>>>()?;
    // Packets and addresses keep the order of the file, as in other decoders.
    if matches!(view, View::Calls(..)) {
        inputs.iter_mut().for_each(Input::split_by_thread);
    }

    let names: Vec<&str> = inputs.iter().map(|input| input.name.as_str()).collect();
    let target = if let [first, _, _, _, ..] = names[..] {
        format!("{first} and {} more", names.len() - 1)
    } else {
        names.join(", ")
    };
    let empty: Vec<&Input> =
        inputs.iter().filter(|input| !input.traces.iter().any(|trace| trace.has_sync())).collect();
    ensure!(
        empty.len() < inputs.len(),
        "cannot decode {target}: no PSB packet was found, so this is no Intel PT trace, or too short a one"
    );
    let trace_bytes = inputs.iter().map(Input::bytes).sum();
    let advance = |bytes: usize| progress(bytes as u64, trace_bytes);
    advance(0);
    let mut profile = match view {
        View::Packets => {
            Profile { decoding: Some(packets::read(&inputs, out, &advance)?), ..Profile::default() }
        }
        _ => follow(request, &code, &inputs, view, out, &advance)?,
    };
    if let Some(decoding) = &mut profile.decoding {
        decoding.trace_bytes = trace_bytes;
    }
    profile
        .caveats
        .extend(empty.iter().map(|input| format!("{} has no PSB packet to start from.", input.name)));
    profile.caveats.extend(inputs.iter().flat_map(|input| input.caveats.clone()));
    let host = inputs.iter().find_map(|input| input.host.clone()).unwrap_or_default();
    profile.run = Run { kind: Kind::Decode, target, host, architecture: "x86_64".into(), ..profile.run };
    Ok(profile)
}

fn follow(
    request: &Request,
    code: &CodeMap,
    inputs: &[Input],
    view: View,
    out: Option<&mut dyn Write>,
    advance: &dyn Fn(usize),
) -> io::Result<Profile> {
    let everything = Choices::default();
    let (choices, listing, mut addresses) = match (view, out) {
        (View::Calls(choices, details), Some(out)) => (choices, Some((details, out as &mut dyn Write)), None),
        (_, out) => (&everything, None, out.map(|out| (ips::AddressWriter::default(), out))),
    };
    let runs = addresses.is_some() || listing.as_ref().is_some_and(|(details, _)| details.instructions);
    let mut profiler = TraceProfiler::new(code, inputs, choices, listing, request);
    let mut decoder = Decoder::new(code, request.jobs, Wants { runs, executions: request.sites });
    for input in inputs {
        profiler.begin(input);
        decoder.decode(&input.traces, |trace, events, bytes| {
            if let Some((addresses, out)) = &mut addresses {
                addresses.write(code, events, out)?;
            }
            advance(bytes);
            code.spaces.check_work()?;
            profiler.take(input, trace, events)
        })?;
    }
    profiler.finish(decoder.finish())
}
