//! `whycpu diff`: what got cheaper or dearer.

use crate::filter::parse_function;
use crate::output::{Destination, OutputArgs, browser};
use crate::{exit, input};
use anyhow::{Context, Result, ensure};
use std::path::PathBuf;
use whycpu_profile::Profile;
use whycpu_profile::capture::Events;
use whycpu_render::diff::{Comparison, Limit, agree_on_cost};
use whycpu_render::term::Progress;
use whycpu_render::{Format, Options};

const EXAMPLES: &str = "\
Examples:
  whycpu diff old.whycpu new.whycpu                          what changed, and where?
  whycpu diff old.whycpu new.whycpu --fail-above 1 -o pr.md  a gate, and a comment for the pull request
  whycpu diff old.whycpu new.whycpu --fail-above 1 -f parse  hold parse to the limit too
  whycpu diff old.whycpu new.whycpu --cost syscalls          who makes more system calls?
  whycpu diff old.whycpu new.whycpu --open                   a differential flame graph";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_args(|flag| { let is_idle = ["keep_source", "keep_args", "inlined", "folded_limit", "app", "not_app"].contains(&flag.get_id().as_str()); flag.hide(is_idle) }))]
#[command(mut_arg("cost", |flag| flag.help("The cost to compare. May repeat: the first is shown, and --fail-above holds each [default: instructions and estimated_cycles]")))]
#[command(mut_arg("output", |flag| flag.long_help("Write the comparison to FILE: *.txt, *.md, *.json or *.html; `-` is stdout. May repeat")))]
pub struct Args {
    /// The capture from before the change, or another tool's profile
    old: PathBuf,
    /// The same from after it
    new: PathBuf,
    /// Exit with 1 if the total, a named region or a chosen function grew by more than PERCENT
    ///
    /// For captures of `exact`, instructions and estimated cycles are held, unless --cost names others. Captures that
    /// cannot bear a verdict are refused with 2: a run that failed or was cut short, two runs with different options
    /// or CPU features, or a harness that picks its number of iterations and marks no region.
    #[arg(long, value_name = "PERCENT", allow_negative_numbers = true)]
    fail_above: Option<Limit>,
    /// Also compare each function of this name, inlined or not, with its callees; * stands for any text. May repeat
    #[arg(short, long, value_name = "NAME", value_parser = parse_function)]
    function: Vec<String>,
    /// Show the comparison in a browser: $BROWSER, or the desktop's
    #[arg(long)]
    open: bool,
    #[command(flatten)]
    output: OutputArgs,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let mut files = self.output.destinations(|format| Ok(Comparison::check(format)?))?;
        let page = self.open.then(|| browser::page_among(&mut files)).transpose()?;
        if self.output.prints_text(&files) {
            files.insert(0, (Format::Text, Destination::Stdout));
        }
        let progress = Progress::start("Comparing", None);
        let mut sides =
            [input::open(&self.old, Events::Unneeded)?, input::open(&self.new, Events::Unneeded)?];
        agree_on_cost(&mut sides, self.output.costs());
        sides.iter_mut().for_each(|side| side.split_inlined_called(&self.function));
        self.output.costs().first().map_or(Ok(()), |cost| show(&mut sides, cost))?;
        let mut comparison = Comparison::new(&sides[0], &sides[1], &self.function, self.output.costs())?;
        self.fail_above.map_or(Ok(()), |limit| comparison.judge(limit))?;
        drop(progress);
        for (format, destination) in files {
            let options =
                Options { style: destination.style(), rows: self.output.rows(), ..Options::default() };
            destination.write(format, |out| Ok(comparison.write(format, &options, out)?))?;
        }
        page.as_deref().map_or(Ok(()), browser::open)?;
        let failed = comparison.gate.is_some_and(|gate| !gate.failures.is_empty());
        Ok(if failed { exit::GATE_FAILED } else { exit::SUCCESS })
    }
}

fn show(sides: &mut [Profile; 2], cost: &str) -> Result<()> {
    for (side, label) in sides.iter_mut().zip(["OLD", "NEW"]) {
        ensure!(
            side.counters.is_none(),
            "counters have no costs to pick from; leave out --cost, and every event is compared"
        );
        side.costs.show(side.costs.find(cost).with_context(|| format!("in {label}"))?);
    }
    Ok(())
}
