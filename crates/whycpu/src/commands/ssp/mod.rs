//! `whycpu ssp`: `exact` under the flags of Cygwin's single-step profiler.

mod log;

use super::exact::parse_address;
use crate::console;
use crate::counting::{guarded, measure};
use crate::output::Destination;
use crate::target::Target;
use anyhow::{Context, Result, bail, ensure};
use log::Log;
use std::ffi::OsString;
use std::io::{self, Seek};
use std::sync::Arc;
use whycpu_exact::Options;
use whycpu_profile::LinkAddress;
use whycpu_render::Format;
use whycpu_render::term::Page;

const EXAMPLES: &str = "\
Examples:
  whycpu ssp 0x1000 0x2000 ./myapp && gprof -b -p ./myapp    count a range that `objdump -h` shows
  whycpu ssp -s -l 0 ffffff ./myapp 10                       all threads, with a table of modules
  whycpu ssp -d -t 0 ffffff ./myapp                          only between markers, listed in trace.ssp";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, version)]
pub struct Args {
    /// Print every executed address
    #[arg(short, long)]
    console_trace: bool,
    /// Write every executed address to trace.ssp, as addr2line takes them
    #[arg(short, long)]
    trace_eip: bool,
    /// Start with counting off, until the marker "ssp on"
    #[arg(short, long, overrides_with = "enable")]
    disable: bool,
    /// Start with counting on, until the marker "ssp off" [default]
    #[arg(short, long, overrides_with = "disable")]
    enable: bool,
    /// Count all threads, not just the main one
    #[arg(short, long)]
    sub_threads: bool,
    /// Print the table of modules
    #[arg(short = 'l', long)]
    dll: bool,
    /// Log threads, modules and markers as they come
    #[arg(short, long)]
    verbose: bool,
    /// The library that the range lies in, in place of the executable
    #[arg(long, value_name = "NAME")]
    module: Option<String>,
    /// The first address to count, in hexadecimal as objdump shows it
    #[arg(value_parser = parse_address)]
    low_pc: u64,
    /// The first address past those to count
    #[arg(value_parser = parse_address)]
    high_pc: u64,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        ensure!(
            self.low_pc < self.high_pc,
            "high_pc is the first address past the range, so it must be above low_pc"
        );
        let gmon = Destination::check("gmon.out".as_ref())?;
        let trace = self.trace_eip.then(|| Destination::check("trace.ssp".as_ref())).transpose()?;
        let spool = trace.as_ref().map(|_| tempfile::tempfile_in(".").map(Arc::new)).transpose()?;
        let log = Arc::new(Log {
            verbose: self.verbose,
            console: self.console_trace,
            spool,
            failure: Arc::default(),
        });
        let options = Options {
            start_off: self.disable,
            is_native_only: true,
            main_threads_only: !self.sub_threads,
            observer: Some(log.clone()),
            ..Options::default()
        };
        guarded(|guardian| {
            measure(guardian, &Target::Launch(self.command), options, |mut profile| {
                if let (Some(trace), Some(mut spool)) = (trace, log.spool.as_deref()) {
                    if let Some(failure) = log.failure.get() {
                        bail!("cannot write trace.ssp: {failure}");
                    }
                    trace.write(Format::Text, |out| {
                        Ok(spool.rewind().and_then(|()| io::copy(&mut spool, out)).map(drop)?)
                    })?;
                }
                let mut page = Page::new(Destination::Stderr.style());
                if self.dll {
                    whycpu_render::text::tables::modules(&mut page, &profile, usize::MAX);
                }
                let total = profile.total_cost();
                let module = whycpu_render::chosen_module(&profile, self.module.as_deref())?;
                profile.keep_addresses(module, LinkAddress(self.low_pc)..LinkAddress(self.high_pc));
                let counted = profile.total_cost();
                Destination::Stderr.stream(
                    format!("{}total cycles: {total}, counted cycles: {counted}\n", page.finish()).as_bytes(),
                )?;
                profile.caveats.iter().for_each(|caveat| console::warn(caveat));
                ensure!(
                    counted > 0,
                    "no instruction of {} ran from {:#x} up to {:#x}; give addresses as `objdump -h` shows them",
                    profile.modules[module].name,
                    self.low_pc,
                    self.high_pc
                );
                let options = whycpu_render::Options { module: self.module, ..Default::default() };
                gmon.write(Format::Gmon, |out| {
                    whycpu_render::write(Format::Gmon, &profile, &options, out)
                        .map(drop)
                        .context("cannot make gmon.out")
                })
            })
        })
    }
}
