//! `whycpu report`: a saved capture again, in any format.

use crate::filter::FilterArgs;
use crate::listing::{DurationArgs, FormArgs};
use crate::output::{OutputArgs, Outputs, Source, browser, history};
use crate::{exit, input};
use anyhow::Result;
use std::path::PathBuf;
use whycpu_profile::Profile;
use whycpu_profile::capture::Events;
use whycpu_render::Format;
use whycpu_render::listing::Choices;

const EXAMPLES: &str = "\
Examples:
  whycpu report                              the newest capture again
  whycpu report --open                       the same, in a browser
  whycpu report a.whycpu -f parse            parse: its callers, callees, source and disassembly
  whycpu report a.whycpu --cost syscalls     where the system calls come from
  whycpu report a.whycpu --thread 'worker*' --from 2s --to 3s
  whycpu report a.whycpu --calls -f parse    each call of parse in a trace, and what it called
  whycpu report web*.whycpu -o fleet.html    the sum of many captures
  whycpu report perf.data -o cpu.pprof       perf's samples, for pprof
  whycpu report callgrind.out.4242 --open    another tool's profile, in a browser";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, mut_group("form", |form| form.requires("calls")))]
pub struct Args {
    /// Captures, or perf.data, pprof, callgrind, cachegrind, folded or .cpuprofile files; several are merged [default: the newest capture in the history]
    #[arg(value_name = "CAPTURE")]
    captures: Vec<PathBuf>,
    /// Show the HTML report in a browser: $BROWSER, or the desktop's
    #[arg(long)]
    open: bool,
    /// List every call of a trace in order, in place of the report
    #[arg(long)]
    calls: bool,
    #[command(flatten)]
    filters: FilterArgs,
    #[command(flatten)]
    durations: DurationArgs,
    #[command(flatten)]
    form: FormArgs,
    #[command(flatten)]
    output: OutputArgs,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let paths = if self.captures.is_empty() { vec![history::newest()?] } else { self.captures.clone() };
        let mut profile = input::open_all(&paths, self.events())?;
        let mut outputs = self.output.prepare(profile.run.kind, Source::Saved)?;
        let page = self.open.then(|| browser::page_among(&mut outputs.files)).transpose()?;
        if self.calls {
            self.list_calls(&profile, &mut outputs)?;
        }
        if !self.calls || !outputs.files.is_empty() {
            // A filter may take the sites away by which inlined functions are found.
            if outputs.options.inlined && !self.filters.are_none() {
                profile.split_inlined(|_| true);
            }
            outputs.options.functions = self.filters.apply(&mut profile)?;
            outputs.options.module = self.filters.module().map(str::to_owned);
            outputs.deliver(&mut profile)?;
        }
        // Freeing a large profile row by row takes a good part of the time that reading it took.
        std::mem::forget(profile);
        page.as_deref().map_or(Ok(()), browser::open)?;
        Ok(exit::SUCCESS)
    }

    fn events(&self) -> Events {
        let formats = self.output.formats();
        let are_shown = self.calls || self.open || formats.iter().any(|format| format.holds_events());
        // A filter changes the durations of all but the functions that it names, which are all that the text has.
        let are_tallied =
            self.filters.go_beyond_functions() || !self.filters.are_none() && formats.contains(&Format::Json);
        if are_shown || are_tallied { Events::Needed } else { Events::Unneeded }
    }

    /// The listing is of the whole profile, which knows the callers of what the filters keep.
    fn list_calls(&self, profile: &Profile, outputs: &mut Outputs) -> Result<()> {
        let selection = self.filters.selection(profile)?;
        let (from, to) = selection.time.as_ref().map(|time| (time.start, time.end)).unzip();
        let filters =
            Choices { functions: self.filters.functions().to_vec(), from, to, ..Choices::default() };
        outputs.list_calls(profile, &self.form, self.durations.narrow(profile, filters)?, &selection)
    }
}
