//! The flag that lets whycpu download debug files.

use anyhow::Result;
use std::time::Duration;

// Where names may come from.
#[derive(Debug, clap::Args)]
pub struct DebuginfodArgs {
    /// Download missing names and lines from the servers in DEBUGINFOD_URLS, which learn what runs here
    #[arg(long)]
    debuginfod: bool,
    /// How long a download may stand still before the report goes without it [default: 3s]
    #[arg(long, value_name = "DURATION", requires = "debuginfod", value_parser = crate::target::parse_span)]
    debuginfod_wait: Option<Duration>,
}

impl DebuginfodArgs {
    /// Call it before any file is opened.
    pub fn apply(&self) -> Result<()> {
        if self.debuginfod {
            whycpu_symbols::debuginfod::enable(self.debuginfod_wait.unwrap_or(Duration::from_secs(3)))?;
        }
        Ok(())
    }
}
