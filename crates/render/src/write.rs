//! Hands a profile or a comparison to the view for a format.

use crate::diff::Comparison;
use crate::export::{self, csv};
use crate::term::{Markup, Page};
use crate::{Error, Format, Options, html, json, text};
use std::io::Write;
use whycpu_profile::{Profile, capture};

/// Writes `profile` to `out`, which should be buffered. Gives what the user should be told about the file.
///
/// # Errors
/// The format does not suit the profile, or `out` fails.
pub fn write(
    format: Format,
    profile: &Profile,
    options: &Options,
    out: &mut dyn Write,
) -> Result<Option<String>, Error> {
    format.check(profile.run.kind)?;
    let has_inlined = options.inlined && format.holds_stacks_alone();
    let split = has_inlined.then(|| {
        let mut split = profile.clone();
        split.split_inlined(|_| true);
        split
    });
    let profile = split.as_ref().unwrap_or(profile);
    match format {
        Format::Capture => out.write_all(&capture::encode(profile)?)?,
        Format::Text => out.write_all(text::report(profile, options).as_bytes())?,
        Format::Json => json::write(profile, options, out)?,
        Format::Html => html::write(profile, options, out)?,
        Format::Folded => return Ok(export::folded::write(profile, options.folded_limit, out)?),
        Format::Pprof => export::pprof::write(profile, out)?,
        Format::Perfetto => export::perfetto::write(profile, out)?,
        Format::Firefox => export::firefox::write(profile, out)?,
        Format::Callgrind => export::callgrind::write(profile, out)?,
        Format::Csv => profile.counters.iter().try_for_each(|counters| csv::write(counters, out))?,
        Format::Gmon => export::gmon::write(profile, options.module.as_deref(), out)?,
        _ => return Err(Error::Unsuited(format!("{format} cannot be made from a saved profile"))),
    }
    Ok(None)
}

impl Comparison<'_> {
    /// Writes the comparison to `out`.
    ///
    /// # Errors
    /// The format does not suit, or `out` fails.
    pub fn write(&self, format: Format, options: &Options, out: &mut dyn Write) -> Result<(), Error> {
        Self::check(format)?;
        let mut page = match format {
            Format::Json => return Ok(json::pretty(&self.summary(), out)?),
            Format::Html => return Ok(html::write_comparison(self, options, out)?),
            Format::Markdown => Page::marked_up(Markup::Markdown),
            _ => Page::new(options.style),
        };
        self.lead(&mut page);
        match format {
            Format::Markdown => self.main_tables(&mut page, options.rows, true),
            _ => self.evidence(&mut page, options.rows),
        }
        Ok(out.write_all(page.finish().as_bytes())?)
    }
}
