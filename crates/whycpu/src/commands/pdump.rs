//! `whycpu pdump`: `stat` under the flags of the classic counter dump.

use crate::output::Destination;
use crate::target::parse_span;
use crate::{console, exit};
use anyhow::{Result, ensure};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;
use whycpu_counters::{Catalog, Choice, Coverage, EventSpec, Plan, Prober, Reach, Recorder, Split, Subject};
use whycpu_linux::machine;
use whycpu_profile::Ending;
use whycpu_render::text::stat::pdump::Layout;

const EXAMPLES: &str = "\
Examples:
  whycpu pdump                            list the counters
  whycpu pdump -p -t 1 context-switches   one counter for a second, by processor and in total
  whycpu pdump 0.1                        every counter, as many at a time as the hardware holds
  whycpu pdump 0 cycles instructions      check that two counters can be set";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Show each processor
    #[arg(short, short_alias = 'P', requires = "delay")]
    processors: bool,
    /// Show the total as well, with -p
    #[arg(short, short_alias = 'T', requires = "delay")]
    total: bool,
    /// Seconds to count for; 0 only checks that the counters can be set [default: list the counters]
    #[arg(value_name = "SECOND-DELAY", value_parser = parse_span)]
    delay: Option<Duration>,
    /// The counters to dump [default: all]
    #[arg(value_name = "COUNTER")]
    counters: Vec<String>,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let Some(delay) = self.delay else { return super::events::Args::default().run() };
        machine::raise_priority();
        let catalog = Catalog::of_machine();
        let prober = Prober::new(&catalog, Reach::Cpus);
        let whole = self.plan(&catalog, &prober)?;
        whole.caveats.iter().for_each(|caveat| console::warn(caveat));
        ensure!(
            whole.access.iter().any(|access| access.counts()),
            "no counter is left to set; `whycpu pdump` lists them"
        );

        let layout = Layout::new(&whole.describe(), self.processors, self.total || !self.processors);
        let print = |text: &str| Destination::Stdout.stream(text.as_bytes());
        if !delay.is_zero() {
            print(&layout.titles())?;
        }
        let subject = Subject { coverage: Some(Coverage::Machine), command: Vec::new() };
        for batch in whole.batches() {
            let plan = Arc::new(Plan::of_events(&prober, batch, true)?);
            let recorder =
                Recorder { plan: plan.clone(), split: Split::Cpus, interval: None, limit: Some(delay) };
            let recording = recorder.record(&subject, |_| ControlFlow::Continue(()))?;
            if !delay.is_zero() {
                print(&layout.rows(&plan.describe(), &recording.total))?;
                recording.caveats.iter().for_each(|caveat| console::warn(caveat));
            }
            if recording.ending == Ending::Interrupted {
                return Ok(exit::SUCCESS);
            }
        }
        if delay.is_zero() {
            print("Counters set\n")?;
        }
        Ok(exit::SUCCESS)
    }

    /// An unknown counter is reported, and the rest go on.
    fn plan(&self, catalog: &Catalog, prober: &Prober) -> Result<Plan> {
        if self.counters.is_empty() {
            return Ok(Plan::new(prober, &Choice { all: true, whole_cpus: true, ..Choice::default() })?);
        }
        let known =
            |name: &String| catalog.parse(name).inspect_err(|error| console::warn(&error.to_string())).ok();
        let events: Vec<EventSpec> = self.counters.iter().filter_map(known).flatten().collect();
        Ok(Plan::of_events(prober, events, true)?)
    }
}
