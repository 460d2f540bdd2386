//! One run of `whycpu decode`.

use crate::calls::Profiler;
use crate::code::{CodeMap, ElfSpec, RawSpec, Search};
use crate::contents::Contents;
use crate::input::Input;
use crate::{ips, packets};
use anyhow::{Context, Result, ensure};
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use whycpu_profile::{Kind, Profile, Run};
use whycpu_pt::Cpu;
use whycpu_pt::flow::{Decoder, Wants};
use whycpu_render::listing::Choices;
use whycpu_render::term::Progress;

/// What to decode. Settings that are given overrule those in the files.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// Raw traces and perf.data files; `-` is stdin.
    pub inputs: Vec<PathBuf>,
    /// ELF files that every process has.
    pub elf: Vec<ElfSpec>,
    /// Other code that every process has.
    pub raw: Vec<RawSpec>,
    /// simple-pt's sideband files, in place of those beside the traces.
    pub sidebands: Vec<PathBuf>,
    /// Its description of the processor, likewise.
    pub cpuid: Option<PathBuf>,
    /// Where to look for the files that the recordings name.
    pub search: Search,
    /// The processor's model.
    pub cpu: Option<Cpu>,
    /// See [`whycpu_pt::Timing`].
    pub nominal_ratio: Option<u8>,
    /// See [`whycpu_pt::Timing`].
    pub mtc_period: Option<u8>,
    /// See [`whycpu_pt::Timing`].
    pub crystal_ratio: Option<(u32, u32)>,
    /// The addresses that tracing was confined to.
    pub address_filters: Vec<Range<u64>>,
    /// How many threads decode.
    pub jobs: usize,
    /// Whether the profile gets a timeline.
    pub timeline: bool,
    /// Whether it gets the cost of each address, with source lines and code.
    pub sites: bool,
    /// Whether a terminal may show how far the work is.
    pub progress: bool,
}

impl Request {
    /// Adds a file that was named as a trace. The others that `ptout.*` names are found beside the traces,
    /// and the folder that `perf record --kcore` writes has the kernel too.
    pub fn add_input(&mut self, path: &Path) {
        let (data, kernel) = (path.join("data"), path.join("kcore_dir"));
        if data.is_file() && kernel.is_dir() {
            self.inputs.push(data);
            self.search.kernel.get_or_insert(kernel.join("kcore"));
            self.search.kallsyms.get_or_insert(kernel.join("kallsyms"));
        } else if !path.extension().is_some_and(|it| it == "sideband" || it == "cpuid" || it == "maps") {
            self.inputs.push(path.into());
        }
    }
}

/// What is written while decoding.
#[derive(Clone, Copy, Debug)]
pub enum View<'a> {
    /// The call listing.
    Calls(&'a Choices, Details),
    /// The address of every instruction.
    Addresses,
    /// Every packet. No instruction is counted.
    Packets,
}

/// What the listing of a trace can add.
#[derive(Clone, Copy, Debug, Default)]
pub struct Details {
    /// How many timing packets could not be used.
    pub lost_packets: bool,
    /// A line for every instruction.
    pub instructions: bool,
}

/// Decodes the traces into a profile, and writes `view` to `out` if there is one.
///
/// # Errors
/// A file that was named cannot be used, or `out` fails. What is wrong inside a trace is in the profile.
pub fn decode(request: &Request, view: View, out: Option<&mut dyn Write>) -> Result<Profile> {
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
    let progress = request.progress.then(|| Progress::start("Decoding", Some(trace_bytes)));
    let advance = |bytes: usize| progress.iter().for_each(|progress| progress.advance(bytes as u64));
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
        (_, out) => (&everything, None, out.map(|out| (ips::Addresses::default(), out))),
    };
    let runs = addresses.is_some() || listing.as_ref().is_some_and(|(details, _)| details.instructions);
    let mut profiler = Profiler::new(code, inputs, choices, listing, request.timeline);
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
