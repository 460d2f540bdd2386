//! `whycpu valgrind`: `exact` under the command line of callgrind and cachegrind, with their files and their log.

mod command_line;
mod file_name;
mod files;
mod log;

pub use command_line::normalise;

use crate::counting::{guarded, measure};
use crate::exit;
use crate::output::Destination;
use crate::target::Target;
use anyhow::{Result, bail};
use file_name::FileName;
use files::{Files, ToolFormat};
use log::{Log, LogTarget};
use std::ffi::OsString;
use std::sync::Arc;
use whycpu_exact::{Options, Tool, Valgrind};
use whycpu_profile::{Geometry, Simulation};
use whycpu_render::valgrind::{Events, Layout};

/// Harnesses read the number. It is that of the Valgrind whose defaults and files these are.
const VERSION: &str = concat!("valgrind-3.19.0.whycpu-", env!("CARGO_PKG_VERSION"));
// The headings of the options that only one tool takes.
const CALLGRIND: &str = "callgrind";
const CACHEGRIND: &str = "cachegrind";

const EXAMPLES: &str = "\
Examples:
  whycpu valgrind --tool=callgrind ./myapp                           writes callgrind.out.PID
  whycpu valgrind --tool=cachegrind --branch-sim=yes ./myapp         writes cachegrind.out.PID
  whycpu valgrind --tool=callgrind --output=new.whycpu ./myapp       and a capture, for `diff`";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, args_override_self = true)]
pub struct Args {
    /// callgrind or cachegrind
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Print the version of Valgrind that this stands in for, and whycpu's
    #[arg(long)]
    version: bool,
    /// Log only warnings, and what the program prints there
    #[arg(short, long)]
    quiet: bool,
    /// Write the log to FILE. In every name, %p is the process id and %q{NAME} a variable of the environment
    #[arg(long, value_name = "FILE", overrides_with = "log_fd")]
    log_file: Option<FileName>,
    /// Write the log to this descriptor
    #[arg(long, value_name = "N", default_value_t = 2, overrides_with = "log_file")]
    log_fd: u32,
    /// Log nothing of a child until it executes a program
    #[arg(long, value_enum, default_value = "no")]
    child_silent_after_fork: Switch,
    /// Go on counting a process that executes another program
    #[arg(long, value_enum, default_value = "no")]
    trace_children: Switch,
    /// But not if the program's path matches one of these, where * and ? are wildcards
    #[arg(long, value_name = "PATTERN,...", value_delimiter = ',')]
    trace_children_skip: Vec<String>,
    /// Nor if one of its arguments does
    #[arg(long, value_name = "PATTERN,...", value_delimiter = ',')]
    trace_children_skip_by_arg: Vec<String>,
    /// Simulate the caches [default: no for callgrind, yes for cachegrind]
    #[arg(long, value_enum, alias = "simulate-cache")]
    cache_sim: Option<Switch>,
    /// Simulate the prediction of branches
    #[arg(long, value_enum, default_value = "no")]
    branch_sim: Switch,
    /// The first-level instruction cache
    #[arg(long = "I1", value_name = "SIZE,WAYS,LINE", default_value_t = Simulation::default().i1)]
    i1: Geometry,
    /// The first-level data cache
    #[arg(long = "D1", value_name = "SIZE,WAYS,LINE", default_value_t = Simulation::default().d1)]
    d1: Geometry,
    /// The last-level cache
    #[arg(long = "LL", alias = "L2", value_name = "SIZE,WAYS,LINE", default_value_t = Simulation::default().ll)]
    ll: Geometry,
    /// Also write whycpu's own result, with a region for each dump, in the format that the name picks. May repeat
    #[arg(short, long, value_name = "FILE")]
    output: Vec<FileName>,
    /// The program and its arguments
    #[arg(trailing_var_arg = true, required_unless_present = "version")]
    command: Vec<OsString>,

    /// The name of the file
    #[arg(long, value_name = "FILE", default_value = "callgrind.out.%p", help_heading = CALLGRIND)]
    callgrind_out_file: FileName,
    /// Count from the start, and not only after CALLGRIND_START_INSTRUMENTATION
    #[arg(long, value_enum, default_value = "yes", help_heading = CALLGRIND)]
    instr_atstart: Switch,
    /// Count a thread from its start, and not only after a toggle
    #[arg(long, value_enum, default_value = "yes", help_heading = CALLGRIND)]
    collect_atstart: Switch,
    /// Flip the counting as a function of this name begins and ends; implies --collect-atstart=no. May repeat
    #[arg(long, value_name = "PATTERN", help_heading = CALLGRIND)]
    toggle_collect: Vec<String>,
    /// Write files for each thread
    #[arg(long, value_enum, default_value = "no", help_heading = CALLGRIND)]
    separate_threads: Switch,
    /// Write all parts of a process to one file
    #[arg(long, value_enum, default_value = "no", help_heading = CALLGRIND)]
    combine_dumps: Switch,
    /// Give costs by source line
    #[arg(long, value_enum, default_value = "yes", help_heading = CALLGRIND)]
    dump_line: Switch,
    /// Give costs by instruction
    #[arg(long, value_enum, default_value = "no", help_heading = CALLGRIND)]
    dump_instr: Switch,
    /// Spell each name only once
    #[arg(long, value_enum, default_value = "yes", help_heading = CALLGRIND)]
    compress_strings: Switch,

    /// The name of the file
    #[arg(long, value_name = "FILE", default_value = "cachegrind.out.%p", help_heading = CACHEGRIND)]
    cachegrind_out_file: FileName,
    /// Count from the start, and not only after CACHEGRIND_START_INSTRUMENTATION
    #[arg(long, value_enum, default_value = "yes", help_heading = CACHEGRIND)]
    instr_at_start: Switch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Switch {
    No,
    Yes,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        use Switch::Yes;
        if self.version {
            Destination::Stdout.stream(format!("{VERSION}\n").as_bytes())?;
            return Ok(exit::SUCCESS);
        }
        let layout = Layout {
            instructions: self.dump_instr == Yes,
            lines: self.dump_line == Yes || self.dump_instr != Yes,
            compresses_names: self.compress_strings == Yes,
        };
        let (tool, name, format) = match self.tool.as_deref() {
            Some(CALLGRIND) => {
                let format = ToolFormat::Callgrind { layout, combines_dumps: self.combine_dumps == Yes };
                (Tool::Callgrind, self.callgrind_out_file, format)
            }
            Some(CACHEGRIND) => (Tool::Cachegrind, self.cachegrind_out_file, ToolFormat::Cachegrind),
            other => bail!(
                "whycpu cannot stand in for --tool={}; it takes --tool=callgrind and --tool=cachegrind",
                other.unwrap_or("memcheck, which is Valgrind's default")
            ),
        };
        let of_cachegrind = tool == Tool::Cachegrind;
        let caches = Simulation { i1: self.i1, d1: self.d1, ll: self.ll, ..Simulation::default() };
        let events = Events {
            of_cachegrind,
            caches: self.cache_sim.map_or(of_cachegrind, |switch| switch == Yes).then_some(caches),
            branches: self.branch_sim == Yes,
        };
        let files = Files::check(name, format, events, self.output)?;
        let target = self.log_file.map_or(LogTarget::Descriptor(self.log_fd), LogTarget::File);
        let log = Arc::new(Log::new(target, tool, self.quiet, self.child_silent_after_fork == Yes)?);
        let valgrind = Valgrind {
            tool,
            instruments_at_start: self.instr_atstart == Yes && self.instr_at_start == Yes,
            collects_at_start: self.collect_atstart == Yes,
            toggles: self.toggle_collect,
            separates_threads: self.separate_threads == Yes,
            traces_children: self.trace_children == Yes,
            skipped_programs: self.trace_children_skip,
            skipped_arguments: self.trace_children_skip_by_arg,
        };
        let options = Options {
            valgrind: Some(valgrind),
            simulation: events.simulation(),
            observer: Some(log.clone()),
            ..Options::default()
        };
        guarded(|guardian| {
            measure(guardian, &Target::Launch(self.command), options, |profile| {
                log.warn_of(&profile);
                for (pid, totals) in files.write(profile)? {
                    log.sum_up(pid, &events.summary(&totals));
                }
                log.outcome()
            })
        })
    }
}
