//! What the user asks of `whycpu decode`.

use crate::code::{ElfSpec, RawSpec, Search};
use std::ops::Range;
use std::path::{Path, PathBuf};
use whycpu_pt::Cpu;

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
    /// simple-pt's description of the processor, in place of the one beside the traces.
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
    /// Whether the profile gets the cost of each address and call site, with source lines and code.
    pub sites: bool,
}

impl Request {
    /// Adds a path from the command line. The folder of `perf record --kcore` brings its kernel along. The files
    /// that only describe a trace, which `ptout.*` matches too, are skipped: they are found beside their trace.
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
