//! What a thread needs to log the arguments and results of calls.
//!
//! A string's address may be anything, and a fault in added code would harm the program. So a thread copies a string
//! only from pages that the service has read before, and asks the service for any other.

use super::contexts::NODES;
use super::thread::ANCHOR;

/// The address of the string that is being logged.
pub const TEXT: i32 = 392;
/// Where in the cache to go once it is.
pub(crate) const AFTER_TEXT: i32 = 400;
/// Not 0 while the thread waits for the service to read that string. It does so in the exit for a full log, which
/// like this one it can simply go on from if whycpu is dead.
pub const TEXT_IS_WANTED: i32 = 408;

/// How many bytes of a string are logged.
pub const LOGGED_TEXT_BYTES: usize = 96;
/// How many of them a record holds, in its value and its operand.
pub const TEXT_RECORD_BYTES: usize = 12;

/// A table with a word for each page, by the low 16 bits of its number. It lies where a thread that does not log its
/// calls has its nodes.
pub const READABLE_PAGES: i32 = (NODES as usize + (1 << 20) - ANCHOR) as i32;
/// The size of that table.
pub const READABLE_PAGES_BYTES: usize = 8 << 16;

/// The field of [`READABLE_PAGES`] for `address`, and what it holds if that page can be read. That is never 0.
pub fn readable_page(address: u64) -> (i32, u64) {
    (READABLE_PAGES + 8 * i32::from((address >> 12) as u16), (address & !0xffff | 1).wrapping_neg())
}
