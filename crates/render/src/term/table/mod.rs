//! Tables that fit the window.

mod marked_up;

use super::cut;
use super::{Style, Tone, counted, neutralise, shorten};
use std::borrow::Cow;
use std::ops::Range;
use unicode_width::UnicodeWidthStr;

const GAP: &str = "  ";
/// Text is squeezed this far before an optional column is dropped, and to `NARROWEST` after that.
const COMFORTABLE: usize = 28;
const NARROWEST: usize = 6;
/// Even without a window, one enormous name must not push the other columns out of sight.
const WIDEST: usize = 160;
/// The same for a name that has a column after it.
const WIDEST_INNER_NAME: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Content {
    Number,
    Text,
    Whole,
    Name,
}

/// A column's title and how it gives way in a narrow window.
#[derive(Clone, Debug)]
pub struct Column {
    title: String,
    content: Content,
    optional: bool,
}

impl Column {
    /// Aligned to the right, and never cut.
    pub fn number(title: impl Into<String>) -> Self {
        Self { title: title.into(), content: Content::Number, optional: false }
    }

    /// Aligned to the left, and cut at its end.
    pub fn text(title: impl Into<String>) -> Self {
        Self { content: Content::Text, ..Self::number(title) }
    }

    /// Aligned to the left, and never cut: a name that the reader will type.
    pub fn whole(title: impl Into<String>) -> Self {
        Self { content: Content::Whole, ..Self::number(title) }
    }

    /// The name of a function, shortened by [`shorten`].
    pub fn name(title: impl Into<String>) -> Self {
        Self { content: Content::Name, ..Self::number(title) }
    }

    /// Left out of a narrow window, the rightmost such column first.
    #[must_use]
    pub fn optional(self) -> Self {
        Self { optional: true, ..self }
    }
}

/// The text in one row of one column.
#[derive(Clone, Debug, Default)]
pub struct Cell(Tone, String, Option<Range<u64>>);

impl Cell {
    /// A cell in the colour of `tone`.
    pub fn new(tone: Tone, text: impl AsRef<str>) -> Self {
        Self(tone, neutralise(text.as_ref()).into_owned(), None)
    }

    /// A cell that tells when a call or a span began. In the HTML page, its row leads to those `times` of the timeline.
    pub fn moment(text: impl AsRef<str>, times: Range<u64>) -> Self {
        Self(Tone::Plain, neutralise(text.as_ref()).into_owned(), Some(times))
    }
}

impl<T: AsRef<str>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self::new(Tone::Plain, text)
    }
}

/// Rows under titles. A column whose cells are all empty is left out.
#[derive(Clone, Debug)]
pub struct Table {
    columns: Vec<Column>,
    rows: Vec<Vec<Cell>>,
    footer: Option<String>,
}

impl Table {
    /// A table with no rows yet.
    pub fn new(columns: impl IntoIterator<Item = Column>) -> Self {
        Self { columns: columns.into_iter().collect(), rows: Vec::new(), footer: None }
    }

    /// Appends a row of strings or of [`Cell`]s.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Into<Cell>>) {
        let mut cells: Vec<Cell> = cells.into_iter().map(Into::into).collect();
        cells.resize_with(self.columns.len(), Cell::default);
        self.rows.push(cells);
    }

    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Says below the rows how many of `total` things called `noun` are not shown, if any.
    pub fn out_of(&mut self, total: usize, noun: &str) {
        let hidden = total.saturating_sub(self.rows.len()) as u64;
        self.footer = (hidden > 0).then(|| format!("and {}", counted(hidden, &format!("more {noun}"))));
    }

    pub(super) fn write(&self, style: Style, out: &mut String) {
        let widths = self.fitted_widths(style.width.unwrap_or(usize::MAX));
        let titles: Vec<Cell> =
            self.columns.iter().map(|column| Cell::new(Tone::Faint, &column.title)).collect();
        let titled = titles.iter().any(|title| !title.1.is_empty()) && !self.rows.is_empty();
        for row in titled.then_some(&titles).into_iter().chain(&self.rows) {
            let mut line = String::new();
            for ((Cell(tone, text, _), column), &width) in row.iter().zip(&self.columns).zip(&widths) {
                let text = match column.content {
                    _ if width == 0 => continue,
                    Content::Number | Content::Whole => Cow::from(text),
                    Content::Text => cut(text, width),
                    Content::Name => shorten(text, width),
                };
                let padding = " ".repeat(width.saturating_sub(text.width()));
                let text = style.paint(*tone, &text);
                line.extend(match column.content {
                    Content::Number => [GAP, &padding, &text],
                    _ => [GAP, &text, &padding],
                });
            }
            out.extend([line.trim_end(), "\n"]);
        }
        if let Some(footer) = &self.footer {
            out.extend([GAP, &style.paint(Tone::Faint, footer), "\n"]);
        }
    }

    /// The width of each column, or 0 for one that is left out.
    fn fitted_widths(&self, window: usize) -> Vec<usize> {
        let natural = |(index, column): (usize, &Column)| {
            let room = if index + 1 < self.columns.len() { WIDEST_INNER_NAME } else { WIDEST };
            let width = |Cell(_, text, _): &Cell| match column.content {
                Content::Name => shorten(text, room).width(),
                _ => text.width(),
            };
            let widest = self.rows.iter().map(|row| width(&row[index])).max().unwrap_or(0);
            if widest == 0 { 0 } else { widest.max(column.title.width()) }
        };
        let mut widths: Vec<usize> = self.columns.iter().enumerate().map(natural).collect();
        let capped = |widths: &[usize], cap: usize| -> Vec<usize> {
            let cap_text = |(&width, column): (&usize, &Column)| match column.content {
                Content::Number | Content::Whole => width,
                _ => width.min(cap),
            };
            widths.iter().zip(&self.columns).map(cap_text).collect()
        };
        let fits = |widths: &Vec<usize>| {
            widths.iter().filter(|width| **width > 0).map(|width| width + GAP.len()).sum::<usize>() <= window
        };
        for (index, column) in self.columns.iter().enumerate().rev() {
            if column.optional && !fits(&capped(&widths, COMFORTABLE)) {
                widths[index] = 0;
            }
        }
        let mut choices = (NARROWEST..=WIDEST).rev().map(|cap| capped(&widths, cap));
        choices.find(fits).unwrap_or_else(|| capped(&widths, NARROWEST))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drawn(width: Option<usize>) -> String {
        let columns = [Column::number("self"), Column::text("module").optional(), Column::name("function")];
        let mut table = Table::new(columns);
        table.row(["1,000", "libc.so.6", "std::vector<std::string>::push_back(int)"]);
        table.row(["7", "a\x07", "主"]);
        table.out_of(4, "function");
        let mut text = String::new();
        table.write(Style { width, colour: false }, &mut text);
        text
    }

    #[test]
    fn a_wide_window_shows_everything() {
        let expected = "   self  module     function
  1,000  libc.so.6  std::vector<std::string>::push_back(int)
      7  a\\u{7}     主
  and 2 more functions
";
        assert_eq!(drawn(None), expected);
    }

    #[test]
    fn a_narrow_window_loses_optional_columns_and_keeps_numbers() {
        assert!(drawn(Some(38)).contains("  1,000  std::vector<…>::push_back(…)\n"));
        for width in 24..80 {
            assert!(drawn(Some(width)).lines().all(|line| line.width() <= width), "{width}");
        }
    }
}
