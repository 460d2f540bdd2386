//! Debug files from the servers in `DEBUGINFOD_URLS`, through elfutils' client and its cache.
//!
//! A request tells the server what runs here, so none is made until [`enable`] is called.

use crate::elf::{Elf, hex};
use std::fs::File;
use std::io;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

const CLIENT: &str = "debuginfod-find";

static IS_ENABLED: AtomicBool = AtomicBool::new(false);

/// Why debuginfod cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Unavailable {
    /// No server is set.
    #[error("no debuginfod server is set; put its address in DEBUGINFOD_URLS (sudo drops it without -E)")]
    NoServer,
    /// The client does not run.
    #[error("cannot run {CLIENT} ({0}); install the package debuginfod or elfutils-debuginfod-client")]
    NoClient(io::Error),
}

/// From now on, a debug file that is not on this machine is downloaded.
pub fn enable() -> Result<(), Unavailable> {
    if std::env::var_os("DEBUGINFOD_URLS").is_none_or(|urls| urls.as_encoded_bytes().trim_ascii().is_empty())
    {
        return Err(Unavailable::NoServer);
    }
    ask(&["--version"]).map_err(Unavailable::NoClient)?;
    IS_ENABLED.store(true, Ordering::Relaxed);
    Ok(())
}

pub(crate) fn fetch(build_id: &[u8]) -> Option<Elf> {
    if !IS_ENABLED.load(Ordering::Relaxed) {
        return None;
    }
    let path = ask(&["debuginfo", &hex(build_id)]).ok()?;
    Elf::open(&File::open(path.trim_end()).ok()?).ok().filter(|file| file.has_build_id(build_id))
}

fn ask(arguments: &[&str]) -> io::Result<String> {
    let mut client = Command::new(CLIENT)
        .args(arguments)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let answer = client.stdout.take().map_or(Ok(String::new()), io::read_to_string);
    // A tracer that waits for any child may have collected the status already.
    let _ = client.wait();
    answer
}
