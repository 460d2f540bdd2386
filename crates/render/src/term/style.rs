//! The width and colours of the place that text goes to.

use anstyle::AnsiColor;
use std::env;
use std::io::IsTerminal;
use std::os::fd::AsFd;

/// What the reader's window can show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Style {
    /// Its columns. A file or a pipe has no edge.
    pub width: Option<usize>,
    /// Whether to use colour.
    pub colour: bool,
}

/// The part that a piece of text plays.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tone {
    /// Ordinary text.
    #[default]
    Plain,
    /// The answer, or a heading.
    Strong,
    /// Context.
    Faint,
    /// Something that limits trust in the result.
    Warning,
    /// A change for the better.
    Good,
    /// A change for the worse, or an error.
    Bad,
}

impl Style {
    /// For a file.
    pub const PLAIN: Self = Self { width: None, colour: false };

    /// The style that suits `stream`, honouring `NO_COLOR` and `COLUMNS`.
    pub fn of(stream: &(impl AsFd + IsTerminal)) -> Self {
        let window = terminal_size::terminal_size_of(stream).map(|(width, _)| usize::from(width.0));
        let asked = || env::var("COLUMNS").ok()?.parse().ok().filter(|columns| *columns > 0);
        let colour = stream.is_terminal()
            && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
            && env::var_os("TERM").is_none_or(|terminal| terminal != "dumb");
        Self { width: window.or_else(asked), colour }
    }

    /// `text` in the colour of `tone`, if there is colour.
    pub fn paint(self, tone: Tone, text: &str) -> String {
        let plain = anstyle::Style::new();
        let style = match tone {
            _ if !self.colour || text.is_empty() => plain,
            Tone::Plain => plain,
            Tone::Strong => plain.bold(),
            Tone::Faint => plain.dimmed(),
            Tone::Warning => AnsiColor::Yellow.on_default(),
            Tone::Good => AnsiColor::Green.on_default(),
            Tone::Bad => AnsiColor::Red.on_default(),
        };
        format!("{style}{text}{style:#}")
    }
}
