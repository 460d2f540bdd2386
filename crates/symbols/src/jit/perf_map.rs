//! `/tmp/perf-PID.map`: a line `START SIZE NAME` for each function, with the numbers in hexadecimal.

use super::source::Reading;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;

/// A line longer than this ends the reading.
const MAX_LINE_BYTES: u64 = 1 << 20;
const SMALLEST_BUFFER: u64 = 1024;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Reads the line at the start of `unread` and returns its length, or `None` if it is not yet whole.
pub(super) fn read_line(
    reader: &mut BufReader<&File>,
    unread: Range<u64>,
    reading: &mut Reading,
) -> io::Result<Option<u64>> {
    let mut line = Vec::new();
    reader.take(unread.end.saturating_sub(unread.start).min(MAX_LINE_BYTES)).read_until(b'\n', &mut line)?;
    let is_whole = line.ends_with(b"\n");
    // A writer whose buffer was full may have stopped in mid-name, and part of a name is a wrong name.
    let ends_file =
        unread.start + line.len() as u64 == unread.end && !unread.end.is_multiple_of(SMALLEST_BUFFER);
    if (is_whole || ends_file)
        && let Some((start, rest)) = number(line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&line))
        && let Some((size, name)) = number(rest)
    {
        reading.load(start, size, name.trim_ascii(), None, None);
    }
    Ok(is_whole.then_some(line.len() as u64))
}

fn number(text: &[u8]) -> Option<(u64, &[u8])> {
    let text = text.trim_ascii_start();
    let (word, rest) = text.split_at(text.iter().position(u8::is_ascii_whitespace)?);
    let digits = word.strip_prefix(b"0x").or(word.strip_prefix(b"0X")).unwrap_or(word);
    Some((u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?, rest))
}
