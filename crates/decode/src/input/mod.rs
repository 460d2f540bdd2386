//! The traces in a recording, with the files that describe them.

mod contents;
mod request;

pub use contents::Contents;
pub use request::Request;

use crate::code::{CodeMap, folder_of};
use crate::perf::{self, PerfFile, Processes, Timebase, TraceScope};
use anyhow::{Context, Result, ensure};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use whycpu_profile::capture;
use whycpu_pt::sideband::{BadLine, Sideband};
use whycpu_pt::{Config, Trace};

const MAX_SIDEBAND_BYTES: u64 = 64 << 20;

/// The traces of one file.
#[derive(Default)]
pub(crate) struct Input<'a> {
    pub name: String,
    pub traces: Vec<Trace<'a>>,
    /// One for each trace.
    pub scopes: Vec<TraceScope>,
    pub timebase: Option<Timebase>,
    pub processes: Processes,
    pub host: Option<String>,
    pub caveats: Vec<String>,
}

impl<'a> Input<'a> {
    /// Reads the file at `path`, whose contents are `bytes`, and adds its mappings to `code`.
    pub fn read(path: &Path, bytes: &'a [u8], request: &Request, code: &mut CodeMap) -> Result<Self> {
        ensure!(
            !bytes.starts_with(&capture::MAGIC),
            "it is a capture; `whycpu report --calls` lists its calls"
        );
        let name = path.display().to_string();
        let mut input = if perf::is_perf_data(bytes) {
            let recording = PerfFile::read(bytes)?;
            let processes = Processes::replay(&recording, folder_of(path), code)?;
            let (traces, timebase) = recording.traces(&processes)?;
            let (scopes, traces) = traces.into_iter().unzip();
            Self {
                caveats: recording.caveats(&name),
                name,
                traces,
                scopes,
                timebase,
                processes,
                host: recording.host,
            }
        } else {
            let (sideband, folder) = read_sideband(path, request)?;
            let mut trace = Trace::new(bytes, sideband.config.clone());
            trace.schedule = vec![(0, code.add_sideband(&sideband, &folder))];
            Self { name, traces: vec![trace], scopes: vec![TraceScope::None], ..Self::default() }
        };
        input.traces.iter_mut().for_each(|trace| overrule(&mut trace.config, request));
        let ratio = input.traces.first().map_or(0, |trace| trace.config.timing.nominal_ratio);
        input.timebase = input.timebase.or(Timebase::of_ratio(ratio));
        Ok(input)
    }

    /// Gives each thread of a file from `whycpu trace` a trace of its own, so that they are merged by time.
    pub fn split_by_thread(&mut self) {
        if let [trace] = &self.traces[..]
            && let Some(threads) = trace.split_by_thread()
        {
            (self.scopes, self.traces) =
                threads.into_iter().map(|(tid, trace)| (TraceScope::Thread(tid), trace)).unzip();
        }
    }

    pub fn trace_name(&self, index: usize) -> String {
        format!("{} {}", self.name, self.scopes[index]).trim_end().into()
    }

    pub fn bytes(&self) -> u64 {
        self.traces.iter().map(|trace| trace.len() as u64).sum()
    }

    /// `ticks` in nanoseconds, where their rate is known.
    pub fn time(&self, ticks: u64) -> u64 {
        self.timebase.map_or(ticks, |timebase| timebase.nanoseconds(ticks))
    }
}

fn overrule(config: &mut Config, request: &Request) {
    let Config { cpu, timing, filters } = config;
    *cpu = request.cpu.or(*cpu);
    timing.nominal_ratio = request.nominal_ratio.unwrap_or(timing.nominal_ratio);
    timing.mtc_period = request.mtc_period.unwrap_or(timing.mtc_period);
    timing.crystal_ratio = request.crystal_ratio.unwrap_or(timing.crystal_ratio);
    filters.extend(request.address_filters.iter().map(|range| range.start..=range.end));
}

/// Reads the files that were asked for, or else those beside the trace. Gives the sideband's folder too.
fn read_sideband(trace: &Path, request: &Request) -> Result<(Sideband, PathBuf)> {
    let beside = |extension| {
        [trace.with_added_extension(extension), trace.with_extension(extension)]
            .into_iter()
            .find(|it| it.is_file())
    };
    let mut sideband = Sideband::default();
    if let Some(path) = request.cpuid.clone().or_else(|| beside("cpuid")) {
        read_text(&path, |text| sideband.read_cpuid(text))?;
    }
    let paths = if request.sidebands.is_empty() {
        Vec::from_iter(beside("sideband"))
    } else {
        request.sidebands.clone()
    };
    for path in &paths {
        read_text(path, |text| sideband.read(text))?;
    }
    Ok((sideband, folder_of(paths.first().map_or(trace, PathBuf::as_path)).into()))
}

fn read_text(path: &Path, parse: impl FnOnce(&str) -> Result<(), BadLine>) -> Result<()> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_SIDEBAND_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() as u64 <= MAX_SIDEBAND_BYTES,
            "it is larger than {} MiB",
            MAX_SIDEBAND_BYTES >> 20
        );
        Ok(parse(&String::from_utf8_lossy(&bytes))?)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}
