//! `whycpu report`: a saved capture again, in any format.

use crate::filter::FilterArgs;
use crate::listing::FormArgs;
use crate::output::{OutputArgs, Source, browser, history};
use crate::{exit, input};
use anyhow::Result;
use std::path::PathBuf;
use whycpu_render::listing::Choices;

const EXAMPLES: &str = "\
Examples:
  whycpu report                              the newest capture again
  whycpu report --open                       the same, in a browser
  whycpu report a.whycpu -f parse            parse: its callers, callees, source and disassembly
  whycpu report a.whycpu --thread 'worker*' --from 2s --to 3s
  whycpu report a.whycpu --calls -f parse    each call of parse in a trace, and what it called
  whycpu report web*.whycpu -o fleet.html    the sum of many captures
  whycpu report perf.data -o cpu.pprof       perf's samples, for pprof";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, mut_group("form", |form| form.requires("calls")))]
pub struct Args {
    /// Captures or perf.data files; several are merged [default: the newest capture in the history]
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
    form: FormArgs,
    #[command(flatten)]
    output: OutputArgs,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let paths = if self.captures.is_empty() { vec![history::newest()?] } else { self.captures };
        let mut profile = input::open_all(&paths)?;
        let mut outputs = self.output.prepare(profile.run.kind, Source::Saved)?;
        outputs.options.functions = self.filters.apply(&mut profile)?;
        outputs.options.module = self.filters.module().map(str::to_owned);
        if self.calls {
            let functions = outputs.options.functions.iter().map(|&id| profile.functions[id].name.clone());
            outputs.list_calls(
                &profile,
                &self.form,
                Choices { functions: functions.collect(), ..Choices::default() },
            )?;
        }
        let page = self.open.then(|| browser::page_among(&mut outputs.files)).transpose()?;
        outputs.deliver(&mut profile)?;
        // Freeing a large profile row by row takes a good part of the time that reading it took.
        std::mem::forget(profile);
        page.as_deref().map_or(Ok(()), browser::open)?;
        Ok(exit::SUCCESS)
    }
}
