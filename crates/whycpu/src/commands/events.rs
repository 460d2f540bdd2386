//! `whycpu events`: which counters there are.

use crate::exit;
use crate::output::Destination;
use anyhow::Result;
use whycpu_counters::Catalog;
use whycpu_render::{Format, json, text};

const EXAMPLES: &str = "\
Examples:
  whycpu events              every event and metric, with the tracepoints summed up
  whycpu events tlb          those with `tlb` in their name or description
  whycpu events sched:       the scheduler's tracepoints
  whycpu events metric       the derived metrics";

#[derive(Debug, Default, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Show only what has all these words in its name, kind or description
    #[arg(value_name = "WORD")]
    words: Vec<String>,
    /// Print the list as JSON, with every tracepoint
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let listing = Catalog::of_machine().list(&self.words)?;
        let out = Destination::Stdout;
        if self.json {
            out.write(Format::Json, |sink| Ok(json::events(&listing, sink)?))?;
        } else {
            let text = text::events::report(&listing, self.words.is_empty(), out.style());
            out.write(Format::Text, |sink| Ok(sink.write_all(text.as_bytes())?))?;
        }
        Ok(exit::SUCCESS)
    }
}
