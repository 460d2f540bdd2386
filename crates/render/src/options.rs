//! The choices that shape a view.

use crate::term::Style;
use whycpu_profile::{Function, Id, Profile};

/// Choices that shape a view.
#[derive(Clone, Debug)]
pub struct Options {
    /// The window that text is written for.
    pub style: Style,
    /// The most rows in each table of the text report.
    pub rows: usize,
    /// Whether the report on samples is cut to one screen, with fewer rows or tables where it must.
    pub is_brief: bool,
    /// The module that `gmon.out` describes, in place of the executable.
    pub module: Option<String>,
    /// Functions that the text report shows in detail, in place of the overview.
    pub functions: Vec<Id<Function>>,
    /// Whether exported stacks have frames for inlined functions.
    pub inlined: bool,
    /// The bytes that folded stacks stay under.
    pub folded_limit: u64,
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
        Self {
            style: Style::PLAIN,
            rows: 15,
            is_brief: false,
            module: None,
            functions: Vec::new(),
            inlined: false,
            folded_limit: 50_000_000,
            read_source: None,
        }
    }
}
