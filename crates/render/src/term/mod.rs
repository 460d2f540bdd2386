//! The pieces that text for a terminal is made of.

mod markup;
mod page;
mod progress;
mod style;
mod table;

pub use markup::Markup;
pub(crate) use markup::escape_html;
pub use page::Page;
pub use progress::Progress;
pub use style::{Style, Tone};
pub use table::{Cell, Column, Table};
pub use whycpu_text::*;
