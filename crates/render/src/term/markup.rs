//! The languages that a page can be written in, and how text stays text in each.

use super::Tone;
use std::borrow::Cow;

/// The language of a [`super::Page`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Markup {
    /// Plain text, coloured if the window allows.
    Terminal,
    /// GitHub's Markdown.
    Markdown,
    /// A fragment of HTML, in which each heading opens a `<section>`.
    Html,
}

/// `text` as the content of an element or of a quoted attribute.
pub(crate) fn escape_html(text: &str) -> Cow<'_, str> {
    if !text.contains(['&', '<', '>', '"']) {
        return text.into();
    }
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;").into()
}

/// `text` as Markdown prose. The word joiner after an `@` keeps a name from notifying anyone.
pub(super) fn escape_markdown(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        escaped.extend("\\`*_[]<>&|#~$".contains(c).then_some('\\'));
        escaped.push(c);
        escaped.extend((c == '@').then_some('\u{2060}'));
    }
    escaped
}

/// `text` as code in a cell of a Markdown table.
pub(super) fn markdown_code(text: &str) -> String {
    // In a table, a backslash before the escaped bar would undo that escape.
    let text = text.replace('`', "'").replace("\\|", "\\ |").replace('|', "\\|");
    if text.trim().is_empty() { String::new() } else { format!("`{text}`") }
}

impl Tone {
    /// The class that the HTML page's style sheet knows it by.
    pub(super) fn class(self) -> &'static str {
        match self {
            Self::Plain => "",
            Self::Strong => "strong",
            Self::Faint => "faint",
            Self::Warning => "warning",
            Self::Good => "good",
            Self::Bad => "bad",
        }
    }
}
