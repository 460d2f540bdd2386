//! The text that measuring crates write as well as views: numbers and names in sentences, and the call listing.
//!
//! This crate only formats. It knows no terminal, and opens no file.

pub mod listing;
mod names;
mod numbers;

pub use names::{cut, neutralise, shorten};
pub use numbers::*;
