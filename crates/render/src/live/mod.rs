//! The screens of `whycpu top`, each as lines that fit a window.
//!
//! They are made of the text report's own tables and paragraphs, and also print where there is no terminal.
//! ratatui's widgets would more than double the instructions that `top` runs; `whycpu_linux::terminal` has the
//! figures.

mod machine;
mod process;

pub use machine::machine;
pub use process::{code, thread_ids, threads};

use crate::term::{Page, Style, Table, Tone};
use std::io::IsTerminal;
use std::os::fd::AsFd;

/// The room that a screen has.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    /// Its width and colours.
    pub style: Style,
    /// Its rows, without the one for the keys.
    pub height: usize,
}

impl Window {
    /// The window of `stream`. What has no size gets the rows of a classic terminal.
    pub fn of(stream: &(impl AsFd + IsTerminal)) -> Self {
        let rows = terminal_size::terminal_size_of(stream).map_or(24, |(_, height)| usize::from(height.0));
        Self { style: Style::of(stream), height: rows.saturating_sub(1) }
    }

    /// `lines` over the whole height, and under them a `notice` or else the `keys`.
    pub fn frame(self, mut lines: Vec<String>, notice: Option<&str>, keys: &str) -> Vec<String> {
        lines.resize(self.height, String::new());
        let mut page = Page::new(self.style);
        page.line(if notice.is_some() { Tone::Warning } else { Tone::Faint }, notice.unwrap_or(keys));
        lines.extend(lines_of(page));
        lines
    }

    /// The titles of `table` and as many rows as fit in `height`, with the `selected` one marked and in view.
    fn list(self, table: &Table, selected: Option<usize>, height: usize) -> Vec<String> {
        let mut page = Page::new(self.style);
        page.table(table);
        let mut lines = lines_of(page);
        if let Some(selected) = selected.map(|row| row + 1).filter(|&line| line < lines.len()) {
            let mark = self.style.paint(Tone::Good, ">");
            lines[selected].replace_range(..1, &mark);
            lines.drain(1..(selected + 2).saturating_sub(height).clamp(1, selected));
        }
        lines.truncate(height);
        lines
    }
}

fn lines_of(page: Page) -> Vec<String> {
    page.finish().lines().map(str::to_owned).collect()
}

fn row_tone(is_selected: bool, is_idle: bool) -> Tone {
    match (is_selected, is_idle) {
        (true, _) => Tone::Strong,
        (_, true) => Tone::Faint,
        _ => Tone::Plain,
    }
}
