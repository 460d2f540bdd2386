//! Every output format of whycpu. A view reads a [`Profile`] and writes bytes; it measures nothing.

mod annotate;
pub mod diff;
pub mod doctor;
mod export;
mod format;
mod html;
pub mod json;
pub mod listing;
pub mod live;
mod origin;
mod outliers;
mod paths;
mod spans;
pub mod term;
pub mod text;

pub use export::gmon::chosen_module;
pub use export::{csv, prometheus};
pub use format::Format;

use std::io::{self, Write};
use term::Style;
use whycpu_profile::{Function, Id, Profile, capture};

/// Choices that shape a view.
#[derive(Clone, Debug)]
pub struct Options {
    /// The window that text is written for.
    pub style: Style,
    /// The most rows in each table of the text report.
    pub rows: usize,
    /// The module that `gmon.out` describes, in place of the executable.
    pub module: Option<String>,
    /// Functions that the text report shows in detail, in place of the overview.
    pub functions: Vec<Id<Function>>,
    /// Reads a source file that the profile does not hold. Left out for a view that may be shared.
    pub read_source: Option<fn(&Profile, &str) -> Option<SourceText>>,
}

/// A source file as it is now on this machine.
#[derive(Clone, Debug)]
pub struct SourceText {
    /// Its contents.
    pub text: String,
    /// When it last changed, in nanoseconds since 1970.
    pub modified_unix_ns: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self { style: Style::PLAIN, rows: 15, module: None, functions: Vec::new(), read_source: None }
    }
}

/// Why a view cannot be written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The destination failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The profile does not fit in a capture.
    #[error(transparent)]
    Capture(#[from] capture::Error),
    /// The profile lacks what the format needs.
    #[error("{0}")]
    Unsuited(String),
}

/// Writes `profile` to `out`, which should be buffered.
///
/// # Errors
/// The format does not suit the profile, or `out` fails.
pub fn write(format: Format, profile: &Profile, options: &Options, out: &mut dyn Write) -> Result<(), Error> {
    format.check(profile.run.kind)?;
    match format {
        Format::Capture => out.write_all(&capture::encode(profile)?)?,
        Format::Text => out.write_all(text::report(profile, options).as_bytes())?,
        Format::Json => json::write(profile, options, out)?,
        Format::Html => html::write(profile, options, out)?,
        Format::Folded => export::folded::write(profile, out)?,
        Format::Pprof => export::pprof::write(profile, out)?,
        Format::Perfetto => export::perfetto::write(profile, out)?,
        Format::Firefox => export::firefox::write(profile, out)?,
        Format::Callgrind => export::callgrind::write(profile, out)?,
        Format::Csv => profile.counters.iter().try_for_each(|counters| csv::write(counters, out))?,
        Format::Gmon => export::gmon::write(profile, options.module.as_deref(), out)?,
        _ => return Err(Error::Unsuited(format!("{format} cannot be made from a saved profile"))),
    }
    Ok(())
}
