//! The report of `doctor`.

use crate::json::{SCHEMA, pretty};
use crate::term::{Page, Style, Tone};
use serde::Serialize;
use std::io::{self, Write};

/// One ability of whycpu.
#[derive(Debug, Serialize)]
pub struct Check {
    /// The ability.
    pub what: &'static str,
    /// Whether it works here.
    pub works: bool,
    /// If not, why, and what to do.
    pub obstacle: Option<String>,
}

/// The checks for a terminal.
pub fn text(checks: &[Check], style: Style) -> String {
    let mut page = Page::new(style);
    page.answer(&match checks.iter().filter(|check| check.works).count() {
        working if working == checks.len() => "Everything works here.".to_owned(),
        working => format!("{working} of {} things work here.", checks.len()),
    });
    page.gap();
    for check in checks {
        let (tone, mark) = if check.works { (Tone::Good, "  yes  ") } else { (Tone::Warning, "  no   ") };
        page.paragraph(tone, mark, check.what);
        if let Some(obstacle) = &check.obstacle {
            page.paragraph(Tone::Plain, "         ", obstacle);
        }
    }
    page.finish()
}

/// The checks for a script.
///
/// # Errors
/// `out` fails.
pub fn json(checks: &[Check], out: &mut dyn Write) -> io::Result<()> {
    #[derive(Serialize)]
    struct Summary<'a> {
        schema: u32,
        kind: &'a str,
        checks: &'a [Check],
    }
    pretty(&Summary { schema: SCHEMA, kind: "doctor", checks }, out)
}
