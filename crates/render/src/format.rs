//! The formats: their names, the file names that pick them, and the measurements that they suit.

use crate::Error;
use std::fmt;
use std::path::Path;
use std::str::FromStr;
use whycpu_profile::Kind;

/// A way to write a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Everything measured.
    Capture,
    /// The terminal report.
    Text,
    /// The summary.
    Json,
    /// One self-contained page.
    Html,
    /// Folded stacks.
    Folded,
    /// pprof's compressed protocol buffer.
    Pprof,
    /// A Perfetto trace.
    Perfetto,
    /// The Firefox Profiler's processed profile.
    Firefox,
    /// Callgrind's profile.
    Callgrind,
    /// gprof's input.
    Gmon,
    /// Counters.
    Csv,
    /// Intel PT packets, which the recorder of `trace` writes itself.
    Pt,
    /// A comparison for a pull request.
    Markdown,
}

/// Each format's name and file patterns. The first match wins, so `*.firefox.json` precedes `*.json`.
const FORMATS: [(Format, &str, &[&str]); 13] = [
    (Format::Capture, "capture", &["*.whycpu"]),
    (Format::Text, "text", &["*.txt"]),
    (Format::Firefox, "firefox", &["*.firefox.json"]),
    (Format::Json, "json", &["*.json"]),
    (Format::Html, "html", &["*.html", "*.htm"]),
    (Format::Folded, "folded", &["*.folded"]),
    (Format::Pprof, "pprof", &["*.pprof", "*.pb.gz"]),
    (Format::Perfetto, "perfetto", &["*.pftrace"]),
    (Format::Csv, "csv", &["*.csv"]),
    (Format::Pt, "pt", &["*.pt"]),
    (Format::Markdown, "markdown", &["*.md"]),
    (Format::Callgrind, "callgrind", &["callgrind.out*", "*.callgrind"]),
    (Format::Gmon, "gmon", &["gmon.out*", "*.gmon"]),
];

impl Format {
    /// The format that a file's name picks.
    pub fn of_file(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let matches = |pattern: &&str| match pattern.strip_prefix('*') {
            Some(end) => name.ends_with(end),
            None => name.starts_with(pattern.trim_end_matches('*')),
        };
        FORMATS.iter().find(|(.., patterns)| patterns.iter().any(matches)).map(|(format, ..)| *format)
    }

    /// Whether the format can show what the command `kind` measures.
    pub fn suits(self, kind: Kind) -> bool {
        match self {
            Self::Html | Self::Firefox | Self::Perfetto if kind == Kind::Stacks => false,
            Self::Capture | Self::Text | Self::Json | Self::Html => true,
            Self::Folded | Self::Pprof | Self::Firefox | Self::Callgrind => kind != Kind::Stat,
            Self::Perfetto => !matches!(kind, Kind::Exact | Kind::Stat | Kind::Import),
            Self::Gmon => matches!(kind, Kind::Exact | Kind::Decode),
            Self::Csv => kind == Kind::Stat,
            Self::Pt => kind == Kind::Trace,
            Self::Markdown => false,
        }
    }

    /// Whether it holds each call of a timeline.
    pub fn holds_events(self) -> bool {
        matches!(self, Self::Capture | Self::Html | Self::Perfetto)
    }

    /// Whether it is another tool's format for call stacks.
    pub(crate) fn holds_stacks_alone(self) -> bool {
        matches!(self, Self::Folded | Self::Pprof | Self::Firefox | Self::Perfetto)
    }

    /// Whether it would garble a terminal.
    pub fn is_binary(self) -> bool {
        matches!(self, Self::Capture | Self::Pprof | Self::Perfetto | Self::Gmon | Self::Pt)
    }

    /// Refuses a format that does not suit `kind`.
    ///
    /// # Errors
    /// Says what the format holds, and which formats suit.
    pub fn check(self, kind: Kind) -> Result<(), Error> {
        if self.suits(kind) {
            return Ok(());
        }
        let holds = match self {
            Self::Html | Self::Firefox if kind == Kind::Stacks => "a profile",
            Self::Perfetto => "a timeline",
            Self::Gmon => "exact instruction counts",
            Self::Csv => "counters",
            Self::Pt => "the control flow that `trace` records",
            Self::Markdown => "the comparison that `diff` makes",
            _ => "call stacks",
        };
        let suited = Self::list(|format| format.suits(kind));
        let source = if kind == Kind::Import { "another tool's file".into() } else { format!("`{kind}`") };
        Err(Error::Unsuited(format!(
            "the {self} format holds {holds}, which {source} does not give; use one of {suited}"
        )))
    }

    /// The formats that are `wanted`, each with the file name that picks it, for a message.
    pub fn list(wanted: impl Fn(Self) -> bool) -> String {
        let formats = FORMATS.iter().filter(|(format, ..)| wanted(*format));
        formats.map(|(_, name, patterns)| format!("{name} ({})", patterns[0])).collect::<Vec<_>>().join(", ")
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        FORMATS.iter().filter(|(format, ..)| format == self).try_for_each(|(_, name, _)| f.write_str(name))
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let found = FORMATS.iter().find(|(_, name, _)| name.eq_ignore_ascii_case(typed.trim()));
        let unknown = || format!("unknown format; use one of {}", Self::list(|_| true));
        found.map(|(format, ..)| *format).ok_or_else(unknown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_name_picks_the_format() {
        for (name, format) in [
            ("a.json", Some(Format::Json)),
            ("dir.html/A.Firefox.JSON", Some(Format::Firefox)),
            ("out/callgrind.out.123", Some(Format::Callgrind)),
            ("callgrind.out.json", Some(Format::Json)),
            ("cpu.pb.gz", Some(Format::Pprof)),
            ("gmon.out", Some(Format::Gmon)),
            ("a.out", None),
        ] {
            assert_eq!(Format::of_file(Path::new(name)), format, "{name}");
        }
    }
}
