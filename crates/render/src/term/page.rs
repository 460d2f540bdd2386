//! A report being written, block after block.

use super::markup::{escape_html, escape_markdown};
use super::{Markup, Style, Table, Tone, neutralise};
use unicode_width::UnicodeWidthStr;

/// Prose is hard to read in longer lines, however wide the window.
const WIDEST_PROSE: usize = 110;

/// Text for one window. Whatever is added has its control characters neutralised.
#[derive(Debug)]
pub struct Page {
    style: Style,
    markup: Markup,
    text: String,
    in_section: bool,
}

impl Page {
    /// An empty page.
    pub fn new(style: Style) -> Self {
        Self { style, markup: Markup::Terminal, text: String::new(), in_section: false }
    }

    /// An empty page in another language than the terminal's.
    pub fn marked_up(markup: Markup) -> Self {
        Self { markup, ..Self::new(Style::PLAIN) }
    }

    /// The window that the page is for.
    pub fn style(&self) -> Style {
        self.style
    }

    /// The sentence that a report leads with.
    pub fn answer(&mut self, sentence: &str) {
        match self.markup {
            Markup::Html => self.element("h1", "", sentence),
            _ => self.paragraph(Tone::Strong, "", sentence),
        }
    }

    /// Something lost, estimated or not counted.
    pub fn caveat(&mut self, sentence: &str) {
        self.paragraph(Tone::Warning, "! ", sentence);
    }

    /// Starts a section.
    pub fn heading(&mut self, title: &str) {
        self.gap();
        match self.markup {
            Markup::Terminal => self.paragraph(Tone::Strong, "", title),
            Markup::Markdown => self.text += &format!("#### {}\n\n", escape_markdown(&neutralise(title))),
            Markup::Html => {
                self.close_section();
                self.in_section = true;
                self.text += "<section>";
                self.element("h2", "", title);
            }
        }
    }

    /// One empty line, unless the page is empty or ends with one.
    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    /// Prose, wrapped to the window. `lead` starts its first line, and the others are indented as far.
    pub fn paragraph(&mut self, tone: Tone, lead: &str, prose: &str) {
        match self.markup {
            Markup::Terminal => self.wrap(tone, lead, prose),
            Markup::Html => self.element("p", tone.class(), prose),
            Markup::Markdown => {
                let [before, after] = match tone {
                    Tone::Strong | Tone::Bad => ["**", "**"],
                    Tone::Warning => ["> ", ""],
                    _ => ["", ""],
                };
                self.text.extend([before, &escape_markdown(&neutralise(prose)), after, "\n\n"]);
            }
        }
    }

    /// A line of a tree. Unlike that of a paragraph, its `lead` holds figures, so every markup keeps it.
    pub fn branch(&mut self, lead: &str, text: &str) {
        match self.markup {
            Markup::Terminal => self.wrap(Tone::Plain, lead, text),
            _ => self.line(Tone::Plain, &format!("{lead}{text}")),
        }
    }

    fn wrap(&mut self, tone: Tone, lead: &str, prose: &str) {
        let width = self.style.width.map_or(usize::MAX, |width| width.min(WIDEST_PROSE));
        let mut line = lead.to_owned();
        for (index, word) in neutralise(prose).split(' ').enumerate() {
            if index > 0 && self.style.width.is_some() && line.width() + 1 + word.width() > width {
                self.push_line(tone, &line);
                line = " ".repeat(lead.width());
            } else if index > 0 {
                line.push(' ');
            }
            line.push_str(word);
        }
        self.push_line(tone, &line);
    }

    /// One line, cut at the window's edge.
    pub fn line(&mut self, tone: Tone, text: &str) {
        let width = self.style.width.unwrap_or(usize::MAX);
        match self.markup {
            Markup::Terminal => self.push_line(tone, &super::cut(&neutralise(text), width)),
            Markup::Markdown => self.paragraph(tone, "", text),
            Markup::Html => self.element("p", &format!("line {}", tone.class()), text),
        }
    }

    /// A table, fitted to the window.
    pub fn table(&mut self, table: &Table) {
        match self.markup {
            Markup::Terminal => table.write(self.style, &mut self.text),
            Markup::Markdown => table.write_markdown(&mut self.text),
            Markup::Html => table.write_html(&mut self.text),
        }
    }

    /// A table under a heading, or nothing if it has no rows.
    pub fn section(&mut self, title: &str, table: &Table) {
        if !table.is_empty() {
            self.heading(title);
            self.table(table);
        }
    }

    /// Lines that are laid out for a terminal and neutralised already. Any other page leaves them out.
    pub(crate) fn raw(&mut self, lines: &str) {
        if self.is_terminal() {
            self.text += lines;
        }
    }

    pub(crate) fn is_terminal(&self) -> bool {
        matches!(self.markup, Markup::Terminal)
    }

    /// How many lines it takes so far in a window of so many `columns`.
    pub(crate) fn height(&self, columns: usize) -> usize {
        let is_wrapped = self.style.width.is_some();
        // Wrapping between words leaves some of each line empty.
        let lines =
            |line: &str| if is_wrapped { 1 } else { line.width().div_ceil(columns - columns / 10).max(1) };
        self.text.lines().map(lines).sum()
    }

    /// The finished text.
    pub fn finish(mut self) -> String {
        self.close_section();
        self.text
    }

    fn close_section(&mut self) {
        if self.in_section {
            self.text += "</section>\n";
        }
    }

    fn element(&mut self, tag: &str, class: &str, text: &str) {
        let class = if class.is_empty() { String::new() } else { format!(" class=\"{class}\"") };
        self.text += &format!("<{tag}{class}>{}</{tag}>\n", escape_html(&neutralise(text)));
    }

    fn push_line(&mut self, tone: Tone, line: &str) {
        self.text += &self.style.paint(tone, line);
        self.text.push('\n');
    }
}
