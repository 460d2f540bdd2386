//! The flag that lets whycpu download debug files.

use anyhow::Result;

// Where names may come from.
#[derive(Debug, clap::Args)]
pub struct DebuginfodArgs {
    /// Download missing names and lines from the servers in DEBUGINFOD_URLS, which learn what runs here
    #[arg(long)]
    debuginfod: bool,
}

impl DebuginfodArgs {
    /// Call it before any file is opened.
    pub fn apply(&self) -> Result<()> {
        if self.debuginfod {
            whycpu_symbols::debuginfod::enable()?;
        }
        Ok(())
    }
}
