//! Opens recordings.

use crate::code::CodeMap;
use crate::perf::{self, Processes, Recording};
use crate::run::Request;
use anyhow::{Context, Result, ensure};
use std::fs::File;
use std::io::{self, Read};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;
use whycpu_linux::mapped::MappedFile;
use whycpu_pt::sideband::{BadLine, Sideband};
use whycpu_pt::{Config, Trace};

const MAX_SIDEBAND_BYTES: u64 = 64 << 20;
/// The pages of a file larger than this are given back as the work goes on.
const MAX_RESIDENT_BYTES: usize = 64 << 20;
const RELEASE_PERIOD: Duration = Duration::from_millis(10);

/// The bytes of a recording, of which only those in use take memory.
pub struct Contents(Arc<MappedFile>);

impl Contents {
    /// Maps `file`. If it is a pipe, `already_read` and the rest go to a temporary file first.
    ///
    /// # Errors
    /// It cannot be read.
    pub fn of(mut file: File, already_read: &[u8]) -> io::Result<Self> {
        if !file.metadata()?.is_file() {
            let mut copy = tempfile::tempfile()?;
            io::copy(&mut already_read.chain(file), &mut copy)?;
            file = copy;
        }
        let mapped = Arc::new(MappedFile::new(&file)?);
        if mapped.len() > MAX_RESIDENT_BYTES {
            let mapped = Arc::downgrade(&mapped);
            thread::Builder::new().spawn(move || {
                while mapped.upgrade().inspect(|mapped| mapped.release()).is_some() {
                    thread::sleep(RELEASE_PERIOD);
                }
            })?;
        }
        Ok(Self(mapped))
    }

    pub(crate) fn open(path: &Path) -> Result<Self> {
        let file = File::open(if path == Path::new("-") { Path::new("/dev/stdin") } else { path })?;
        let kind = file.metadata()?.file_type();
        ensure!(!kind.is_dir(), "it is a folder; name the traces in it");
        ensure!(
            !std::os::unix::fs::FileTypeExt::is_char_device(&kind),
            "it is a device; name a file or a pipe"
        );
        Ok(Self::of(file, &[])?)
    }
}

impl Deref for Contents {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

/// How time-stamp ticks become nanoseconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timebase {
    pub multiplier: u64,
    pub shift: u32,
    pub zero: u64,
}

impl Timebase {
    /// For a counter that ticks at `ratio` times 100 MHz.
    fn of_ratio(ratio: u8) -> Option<Self> {
        (ratio > 0).then(|| Self { multiplier: (10u64 << 59).div_ceil(ratio.into()), shift: 59, zero: 0 })
    }

    pub fn nanoseconds(self, ticks: u64) -> u64 {
        self.zero.wrapping_add(((u128::from(ticks) * u128::from(self.multiplier)) >> self.shift) as u64)
    }

    pub fn ticks(self, nanoseconds: u64) -> u64 {
        ((u128::from(nanoseconds.wrapping_sub(self.zero)) << self.shift) / u128::from(self.multiplier)) as u64
    }
}

/// The traces of one file.
pub(crate) struct Input<'a> {
    pub name: String,
    pub traces: Vec<Trace<'a>>,
    /// Which processor each trace is from, or nothing.
    pub labels: Vec<String>,
    pub timebase: Option<Timebase>,
    pub processes: Processes,
    pub host: Option<String>,
    pub caveats: Vec<String>,
}

impl<'a> Input<'a> {
    /// Reads the file at `path`, whose contents are `bytes`, and adds its mappings to `code`.
    pub fn read(path: &Path, bytes: &'a [u8], request: &Request, code: &mut CodeMap) -> Result<Self> {
        let name = path.display().to_string();
        let mut input = if perf::is_perf_data(bytes) {
            let recording = Recording::read(bytes)?;
            let processes = Processes::replay(&recording, folder_of(path), code);
            let (traces, timebase) = recording.traces(&processes)?;
            let (labels, traces) = traces.into_iter().unzip();
            Self {
                caveats: recording.caveats(&name),
                name,
                traces,
                labels,
                timebase,
                processes,
                host: recording.host,
            }
        } else {
            let (sideband, folder) = read_sideband(path, request)?;
            let mut trace = Trace::new(bytes, sideband.config.clone());
            trace.schedule = vec![(0, code.add_sideband(&sideband, &folder))];
            let (timebase, processes, host, caveats) = Default::default();
            Self {
                name,
                traces: vec![trace],
                labels: vec![String::new()],
                timebase,
                processes,
                host,
                caveats,
            }
        };
        input.traces.iter_mut().for_each(|trace| overrule(&mut trace.config, request));
        let ratio = input.traces.first().map_or(0, |trace| trace.config.timing.nominal_ratio);
        input.timebase = input.timebase.or(Timebase::of_ratio(ratio));
        Ok(input)
    }

    pub fn trace_name(&self, index: usize) -> String {
        format!("{} {}", self.name, self.labels[index]).trim_end().into()
    }

    pub fn bytes(&self) -> u64 {
        self.traces.iter().map(|trace| trace.len() as u64).sum()
    }

    /// `ticks` in nanoseconds, where their rate is known.
    pub fn time(&self, ticks: u64) -> u64 {
        self.timebase.map_or(ticks, |timebase| timebase.nanoseconds(ticks))
    }
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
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
