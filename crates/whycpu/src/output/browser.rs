//! Shows a page in the user's browser.

use super::{Destination, history};
use crate::console;
use anyhow::{Context, Result};
use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use whycpu_os::confined;
use whycpu_render::Format;

/// The HTML file among `files`. If there is none, one beside the history is added, which the next replaces.
pub fn page_among(files: &mut Vec<(Format, Destination)>) -> Result<PathBuf> {
    if let Some((_, Destination::File(path))) = files.iter().find(|(format, _)| *format == Format::Html) {
        return Ok(path.clone());
    }
    let place = || {
        let folder = history::folder()?;
        confined::private_folder(&folder).with_context(|| format!("cannot use {}", folder.display()))?;
        anyhow::Ok(folder.join("report.html"))
    };
    let path = place().context("there is no place for the page; name one with `-o NAME.html`")?;
    files.push((Format::Html, Destination::check(&path)?));
    Ok(path)
}

/// Starts `$BROWSER` or `xdg-open` on `page`, and does not wait for it.
pub fn open(page: &Path) -> Result<()> {
    let browser = env::var("BROWSER").unwrap_or_default();
    let mut words =
        browser.split(':').next().unwrap_or_default().split_whitespace().filter(|word| *word != "%s");
    let program = words.next().unwrap_or("xdg-open");
    let mut command = Command::new(program);
    command.args(words).arg(page).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let page = page.display();
    command
        .spawn()
        .with_context(|| format!("cannot start {program}; set BROWSER, or open {page} yourself"))?;
    console::note(&format!("Opening {page}"));
    Ok(())
}
