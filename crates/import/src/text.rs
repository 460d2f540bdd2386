//! What the text formats share.

use std::borrow::Cow;

/// The text in `bytes`: UTF-8, unless a byte order mark says otherwise.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// The lines that are not blank, without the space around them, each with its number.
pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let (bytes, mut start) = (text.as_bytes(), 0);
    let ends = memchr::memchr2_iter(b'\n', b'\r', bytes).filter(|&at| !bytes[at..].starts_with(b"\r\n"));
    let lines = ends
        .chain([text.len()])
        .map(move |end| text[std::mem::replace(&mut start, end + 1)..end].trim_ascii());
    (1..).zip(lines).filter(|(_, line)| !line.is_empty())
}

/// How a message names a line.
pub fn quote(number: usize, line: &str) -> String {
    format!("line {number}, {:?}", line.chars().take(60).collect::<String>())
}
