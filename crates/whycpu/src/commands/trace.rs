//! `whycpu trace`: every call in order, with its time.

use crate::counting::{guarded, measure};
use crate::debuginfod::DebuginfodArgs;
use crate::filter::parse_function;
use crate::listing::{DurationArgs, FilterArgs, FormArgs};
use crate::output::OutputArgs;
use crate::processor_trace::ProcessorTrace;
use crate::target::{TargetArgs, parse_duration};
use anyhow::{Result, ensure};
use std::sync::Arc;
use std::time::Duration;
use whycpu_exact::{Observer, Options, Tracing};
use whycpu_profile::{Kind, Selection};
use whycpu_render::Format;

const EXAMPLES: &str = "\
Examples:
  whycpu trace -- ./myapp                                       how long each function's calls take
  whycpu trace --calls --only parse -- ./myapp                  every call in and below parse, in order
  whycpu trace 4242 --trigger handle_request --slower-than 5ms  what led up to the next slow request
  whycpu trace --calls --args parse -- ./myapp                  with parse's arguments and results
  whycpu trace --last 100ms -o end.html -- ./myapp              the last moments, as a timeline";

#[derive(Debug, clap::Args)]
#[command(
    after_help = EXAMPLES,
    mut_group("form", |form| form.requires("calls")),
    mut_group("filters", |filters| filters.requires("calls"))
)]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,

    /// Record only this function and its callees; may be repeated
    #[arg(long, value_name = "FUNCTION", value_parser = parse_function)]
    only: Vec<String>,

    /// Leave Python's functions out, and show only the interpreter's own
    #[arg(long)]
    native: bool,

    /// Keep only this much of the end, such as 100ms
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    last: Option<Duration>,

    /// End the recording when this function or named region begins, and keep what led up to it
    #[arg(long, value_name = "FUNCTION", value_parser = parse_function)]
    trigger: Option<String>,

    /// Fire the trigger only at the end of a call that took longer than this
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, requires = "trigger")]
    slower_than: Option<Duration>,

    /// Record this function's arguments and results, and those of system calls; may be repeated
    #[arg(long = "args", value_name = "FUNCTION", value_parser = parse_function)]
    recorded: Vec<String>,

    /// Record the descriptors, paths and results of system calls alone
    #[arg(long)]
    syscall_args: bool,

    /// List every call in order, in place of the report
    #[arg(long)]
    calls: bool,

    #[command(flatten)]
    filters: FilterArgs,
    #[command(flatten)]
    durations: DurationArgs,
    #[command(flatten)]
    form: FormArgs,
    #[command(flatten)]
    debuginfod: DebuginfodArgs,
    #[command(flatten)]
    output: OutputArgs,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        ensure!(cfg!(target_arch = "x86_64"), "`trace` needs the translator, which runs only on x86-64");
        let target = self.target.required()?;
        self.debuginfod.apply()?;
        let filters = self.filters.choices()?;
        let mut outputs = self.output.prepare(Kind::Trace, target.source())?;
        let packet_files: Vec<_> =
            outputs.files.extract_if(.., |(format, _)| *format == Format::Pt).collect();
        let is_narrowed = !self.only.is_empty() || self.last.is_some();
        ensure!(
            packet_files.is_empty() || !is_narrowed,
            "a `.pt` file holds the whole control flow, so leave out `--only` and `--last`"
        );
        let packets = packet_files.first().map(|_| ProcessorTrace::new()).transpose()?;
        let awaits_trigger = self.trigger.is_some();
        ensure!(awaits_trigger || !self.durations.triggering_call, "--triggering-call needs a --trigger");
        let options = Options {
            only: self.only,
            is_native_only: self.native,
            time_limit: if awaits_trigger { self.target.duration } else { self.target.time_limit() },
            tracing: Some(Tracing {
                is_ring: !self.target.launches() || self.last.is_some() || awaits_trigger,
                last: self.last,
                trigger: self.trigger,
                slower_than: self.slower_than,
                describes_system_calls: self.syscall_args || !self.recorded.is_empty(),
                recorded: self.recorded,
            }),
            observer: packets.clone().map(|packets| Arc::new(packets) as Arc<dyn Observer>),
            ..Options::default()
        };
        guarded(|guardian| {
            measure(guardian, &target, options, |mut profile| {
                let listed = if self.calls {
                    let filters = self.durations.narrow(&profile, filters);
                    filters.and_then(|filters| {
                        outputs.list_calls(&profile, &self.form, filters, &Selection::default())
                    })
                } else {
                    Ok(())
                };
                let written = packets.iter().try_for_each(|packets| {
                    packet_files.iter().try_for_each(|(_, file)| packets.write(file))
                });
                outputs.deliver(&mut profile).and(listed).and(written)
            })
        })
    }
}
