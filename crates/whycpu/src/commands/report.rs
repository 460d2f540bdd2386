//! `whycpu report`: a saved capture again, in any format.

use crate::exit;
use crate::output::{OutputArgs, Source, history};
use anyhow::{Context, Result};
use std::path::PathBuf;
use whycpu_profile::capture;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The capture to open [default: the newest in the history]
    capture: Option<PathBuf>,
    #[command(flatten)]
    output: OutputArgs,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let path = self.capture.map_or_else(history::newest, Ok)?;
        let open = || anyhow::Ok(capture::decode(&std::fs::read(&path)?)?);
        let mut profile = open().with_context(|| format!("cannot open {}", path.display()))?;
        self.output.prepare(profile.run.kind, Source::Saved)?.deliver(&mut profile)?;
        Ok(exit::SUCCESS)
    }
}
