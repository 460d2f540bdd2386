//! Tables in Markdown and HTML, where the reader's own program fits them to its window.

use super::{Cell, Column, Content, Table};
use crate::term::markup::{escape_html, escape_markdown, markdown_code};
use crate::term::shorten;

const WIDEST_NAME: usize = 90;
/// A table of more letters than this gets the whole width of an HTML page.
const HALF_PAGE: usize = 92;

impl Table {
    /// The columns that hold anything, with their positions.
    fn filled_columns(&self) -> Vec<(usize, &Column)> {
        let is_filled = |(index, _): &(usize, &Column)| self.rows.iter().any(|row| !row[*index].1.is_empty());
        self.columns.iter().enumerate().filter(is_filled).collect()
    }

    pub(in crate::term) fn write_markdown(&self, out: &mut String) {
        let columns = self.filled_columns();
        let mut line = |cell: &dyn Fn(usize, &Column) -> String| {
            out.extend(columns.iter().map(|(index, column)| format!("| {} ", cell(*index, column))));
            out.push_str("|\n");
        };
        line(&|_, column| escape_markdown(&column.title));
        line(&|_, column| if column.content == Content::Number { "---:" } else { "---" }.into());
        for row in &self.rows {
            line(&|index, column| match column.content {
                Content::Name => markdown_code(&shorten(&row[index].1, WIDEST_NAME)),
                _ => escape_markdown(&row[index].1),
            });
        }
        out.extend(self.footer.iter().map(|footer| format!("\n{footer}\n")));
        out.push('\n');
    }

    pub(in crate::term) fn write_html(&self, out: &mut String) {
        let columns = self.filled_columns();
        let letters: usize = self.fitted_widths(usize::MAX).iter().map(|width| width + 2).sum();
        let class = if letters > HALF_PAGE { "scroll wide" } else { "scroll" };
        *out += &format!("<div class=\"{class}\"><table><thead><tr>");
        for (_, column) in &columns {
            *out += &format!("<th class={}>{}", column.class(), escape_html(&column.title));
        }
        out.push_str("<tbody>");
        for row in &self.rows {
            out.push_str("<tr>");
            columns.iter().for_each(|(index, column)| column.write_html_cell(&row[*index], out));
        }
        out.push_str("</table></div>");
        out.extend(self.footer.iter().map(|footer| format!("<p class=faint>{footer}</p>")));
        out.push('\n');
    }
}

impl Column {
    fn class(&self) -> &'static str {
        match self.content {
            Content::Number => "number",
            Content::Text | Content::Whole => "text",
            Content::Name => "name",
        }
    }

    /// A share is drawn as a bar too, and a shortened name keeps its whole in a tooltip.
    fn write_html_cell(&self, Cell(tone, text, times): &Cell, out: &mut String) {
        let shown = if self.content == Content::Name { shorten(text, WIDEST_NAME) } else { text.into() };
        match tone.class() {
            _ if text.is_empty() => out.push_str("<td"),
            "" => out.extend(["<td class=", self.class()]),
            tone => out.extend(["<td class='", self.class(), " ", tone, "'"]),
        }
        out.extend(times.as_ref().map(|times| format!(" data-times={}_{}", times.start, times.end)));
        let percent = text.trim_start_matches(['<', '>']).strip_suffix('%');
        match percent.filter(|number| self.title == "share" && number.parse::<f32>().is_ok()) {
            Some(percent) => out.extend([" style=--share:", percent, "%"]),
            None if shown != *text => out.extend([" title=\"", &escape_html(text), "\""]),
            None => {}
        }
        out.extend([">", &escape_html(&shown)]);
    }
}
