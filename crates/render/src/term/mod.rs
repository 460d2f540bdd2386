//! The pieces that text for a terminal is made of.

mod markup;
mod names;
mod numbers;
mod page;
mod progress;
mod style;
mod table;

pub use markup::Markup;
pub(crate) use markup::escape_html;
pub use names::{neutralise, shorten};
pub use numbers::*;
pub use page::Page;
pub use progress::Progress;
pub use style::{Style, Tone};
pub use table::{Cell, Column, Table};
