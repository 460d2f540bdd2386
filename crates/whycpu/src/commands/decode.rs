//! `whycpu decode`: every call in an Intel PT recording.

use crate::filter::find_functions;
use crate::listing::{FilterArgs, FormArgs};
use crate::output::{Destination, OutputArgs, Outputs, Source};
use crate::{console, exit};
use anyhow::{Result, ensure};
use clap::value_parser;
use std::cell::OnceCell;
use std::io::{self, IsTerminal, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use whycpu_decode::{ElfSpec, ListingDetails, RawSpec, Request, Search, View, decode, parse_range};
use whycpu_profile::{Kind, Profile};
use whycpu_pt::Cpu;
use whycpu_render::term::Progress;
use whycpu_render::{Format, text};

/// One thread keeps the call stacks, and more than this many cannot be kept busy.
const MAX_USEFUL_JOBS: usize = 8;

const EXAMPLES: &str = "\
Examples:
  perf record -e intel_pt//u -- ./myapp; whycpu decode perf.data    every call, in order
  whycpu decode perf.data --function parse --depth 2               only parse and what it calls
  whycpu decode --summary -o calls.html perf.data                   the profile, and a page to zoom in
  whycpu decode ptout.0 ptout.1                                     simple-pt's files, with their sideband
  whycpu decode --elf myapp:0x555555554000 --ips trace.pt           a raw trace, as addresses";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// perf.data files or raw traces; `-` is stdin
    #[arg(required = true, value_name = "FILE")]
    inputs: Vec<PathBuf>,
    /// Print the counts and the profile, and no listing
    #[arg(long, conflicts_with_all = ["filters", "form", "details", "ips"])]
    summary: bool,
    /// List the packets, and follow no code
    #[arg(long, conflicts_with_all = ["filters", "form", "details", "ips"])]
    packets: bool,
    /// List the address of every instruction, and nothing else
    #[arg(long, conflicts_with_all = ["filters", "form", "details"])]
    ips: bool,
    /// Decode with N threads [default: one for each CPU, up to 8]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u16).range(1..=256))]
    jobs: Option<u16>,
    #[command(flatten)]
    code: CodeArgs,
    #[command(flatten)]
    processor: ProcessorArgs,
    #[command(flatten)]
    filters: FilterArgs,
    #[command(flatten)]
    form: FormArgs,
    #[command(flatten)]
    details: DetailArgs,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Code")]
struct CodeArgs {
    /// An ELF file, with its lowest segment at BASE. May repeat
    #[arg(long, value_name = "FILE[:BASE]")]
    elf: Vec<ElfSpec>,
    /// A file's bytes, or those from offset FROM up to TO, at BASE. May repeat
    #[arg(long, value_name = "FILE[:FROM-TO]:BASE")]
    raw: Vec<RawSpec>,
    /// simple-pt's list of mappings [default: the .sideband beside the trace]
    #[arg(long, value_name = "FILE")]
    sideband: Vec<PathBuf>,
    /// A folder that holds the recorded machine's files
    #[arg(long, value_name = "FOLDER", value_parser = existing)]
    symfs: Option<PathBuf>,
    /// perf's cache of binaries [default: ~/.debug]
    #[arg(long, value_name = "FOLDER", value_parser = existing)]
    buildid_dir: Option<PathBuf>,
    /// The kernel's vmlinux, or a copy of its /proc/kcore
    #[arg(long, visible_alias = "vmlinux", value_name = "FILE", value_parser = existing)]
    kernel: Option<PathBuf>,
    /// A copy of its /proc/kallsyms
    #[arg(long, value_name = "FILE", value_parser = existing)]
    kallsyms: Option<PathBuf>,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Processor")]
struct ProcessorArgs {
    /// Its family, model and stepping, which tell its errata
    #[arg(long, value_name = "F/M/S", value_parser = parse_cpu)]
    cpu: Option<Cpu>,
    /// simple-pt's description of it [default: the .cpuid beside the trace]
    #[arg(long, value_name = "FILE")]
    cpuid: Option<PathBuf>,
    /// Its nominal frequency in units of 100 MHz, which turns ticks into seconds
    #[arg(long, value_name = "N")]
    nom_freq: Option<u8>,
    /// An MTC packet was sent every 2^N crystal ticks
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(..=15))]
    mtc_freq: Option<u8>,
    /// EAX of its CPUID leaf 0x15
    #[arg(long = "cpuid-0x15.eax", value_name = "N", requires = "crystal_ebx")]
    crystal_eax: Option<u32>,
    /// EBX of its CPUID leaf 0x15
    #[arg(long = "cpuid-0x15.ebx", value_name = "N", requires = "crystal_eax")]
    crystal_ebx: Option<u32>,
    /// Addresses that tracing was confined to, for erratum SKL014. May repeat
    #[arg(long, value_name = "FROM-TO", value_parser = parse_range)]
    address_filter: Vec<Range<u64>>,
}

#[derive(Debug, clap::Args)]
#[group(id = "details", multiple = true)]
#[command(next_help_heading = "Listing")]
struct DetailArgs {
    /// List how many MTC and CYC packets could not be used for the time
    #[arg(long)]
    lost: bool,
    /// List every instruction, with its bytes, disassembly and flags
    #[arg(long)]
    instructions: bool,
}

fn existing(path: &str) -> io::Result<PathBuf> {
    Path::new(path).metadata().map(|_| path.into())
}

fn parse_cpu(text: &str) -> Result<Cpu, &'static str> {
    if text.eq_ignore_ascii_case("none") { Ok(Cpu::default()) } else { text.parse() }
}

/// Decodes, and shows how far the work is unless a listing goes to the terminal.
fn decode_with_progress(request: &Request, view: View, out: Option<&mut dyn Write>) -> Result<Profile> {
    let (is_shown, progress) = (out.is_none() || !io::stdout().is_terminal(), OnceCell::new());
    decode(request, view, out, &|done, total| {
        if is_shown {
            progress.get_or_init(|| Progress::start("Decoding", Some(total))).advance(done);
        }
    })
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let mut outputs = self.output.prepare(Kind::Decode, Source::Observed)?;
        let to_stdout = outputs.files.iter().any(|(_, destination)| *destination == Destination::Stdout);
        ensure!(!(self.ips && to_stdout), "--ips and `-o -` both need stdout; give -o a file");
        let lists = self.ips || (outputs.console.is_some() && !self.summary);
        outputs.history &= !self.ips && !self.packets;
        let request = self.request(&outputs)?;
        let choices = self.form.choices(&Destination::Stdout, self.filters.choices()?);
        let DetailArgs { lost: lost_packets, instructions } = self.details;
        let view = match (self.packets, self.ips) {
            (true, _) => View::Packets,
            (_, true) => View::Addresses,
            _ => View::Calls(&choices, ListingDetails { lost_packets, instructions }),
        };
        let mut profile = Profile::default();
        if lists {
            let mut decoded = Ok(());
            Destination::Stdout.write(Format::Text, |out| {
                decoded = decode_with_progress(&request, view, Some(out)).map(|result| profile = result);
                Ok(())
            })?;
            decoded?;
            if outputs.console.take().is_some() {
                console::note(&text::answer(&profile));
                profile.caveats.iter().for_each(|caveat| console::warn(caveat));
            }
        } else {
            profile = decode_with_progress(&request, view, None)?;
        }
        outputs.deliver(&mut profile)?;
        find_functions(&profile, &choices.functions)?;
        Ok(exit::SUCCESS)
    }

    fn request(&self, outputs: &Outputs) -> Result<Request> {
        let (code, processor) = (&self.code, &self.processor);

        let is_summary = |format: &Format| matches!(format, Format::Text | Format::Json | Format::Folded);
        let cpus = std::thread::available_parallelism().map_or(1, usize::from);
        let mut request = Request {
            inputs: Vec::new(),
            elf: code.elf.clone(),
            raw: code.raw.clone(),
            sidebands: code.sideband.clone(),
            cpuid: processor.cpuid.clone(),
            search: Search {
                symfs: code.symfs.clone(),
                build_id_cache: code.buildid_dir.clone(),
                kernel: code.kernel.clone(),
                kallsyms: code.kallsyms.clone(),
            },
            cpu: processor.cpu,
            nominal_ratio: processor.nom_freq,
            mtc_period: processor.mtc_freq,
            crystal_ratio: processor.crystal_ebx.zip(processor.crystal_eax),
            address_filters: processor.address_filter.clone(),
            jobs: self.jobs.map_or(cpus.min(MAX_USEFUL_JOBS), usize::from),
            timeline: (outputs.history && !self.summary)
                || outputs.files.iter().any(|(format, _)| format.holds_events()),
            sites: outputs.history || !outputs.files.iter().all(|(format, _)| is_summary(format)),
        };
        self.inputs.iter().for_each(|path| request.add_input(path));
        ensure!(
            !request.inputs.is_empty(),
            "these files only describe a trace; name the trace itself, such as ptout.0"
        );
        Ok(request)
    }
}
