//! Numbers for the listing, which has too many for `write!`.

use super::SECOND;
use std::io::Write;

/// A field that is filled from its right end.
struct Field {
    bytes: [u8; 32],
    start: usize,
}

impl Field {
    fn new() -> Self {
        Self { bytes: [b' '; 32], start: 32 }
    }

    fn put(&mut self, byte: u8) {
        self.start -= 1;
        self.bytes[self.start] = byte;
    }

    #[inline]
    fn put_digits<const RADIX: u64>(&mut self, mut number: u64, at_least: usize) {
        let end = self.start;
        while number > 0 || end - self.start < at_least {
            self.put(b"0123456789abcdef"[(number % RADIX) as usize]);
            number /= RADIX;
        }
    }

    /// Appends it in `width` columns, or in more after a space.
    fn push_to(self, text: &mut Vec<u8>, width: usize) {
        text.extend_from_slice(&self.bytes[(self.start - 1).min(self.bytes.len() - width)..]);
    }
}

#[inline]
pub(super) fn push_number(text: &mut Vec<u8>, number: Option<u64>, width: usize) {
    push_time(text, number, true, width);
}

/// Ticks as they are, or nanoseconds as seconds.
#[inline]
pub(super) fn push_time(text: &mut Vec<u8>, time: Option<u64>, is_ticks: bool, width: usize) {
    let mut field = Field::new();
    match time {
        None => field.put(b'-'),
        Some(ticks) if is_ticks => field.put_digits::<10>(ticks, 1),
        Some(nanoseconds) => {
            field.put_digits::<10>(nanoseconds % SECOND, 9);
            field.put(b'.');
            field.put_digits::<10>(nanoseconds / SECOND, 1);
        }
    }
    field.push_to(text, width);
}

/// The time of day in UTC.
pub(super) fn push_time_of_day(text: &mut Vec<u8>, unix_ns: u64, width: usize) {
    let (seconds, fraction, padding) = (unix_ns / SECOND, unix_ns % SECOND, width - 18);
    let (hour, minute, second) = (seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
    let _ = write!(text, "{:padding$}{hour:02}:{minute:02}:{second:02}.{fraction:09}", "");
}

/// Appends `number` in hexadecimal, with `at_least` digits.
#[inline]
pub fn push_hex(text: &mut Vec<u8>, number: u64, at_least: usize) {
    let mut field = Field::new();
    field.put_digits::<16>(number, at_least.min(16));
    text.extend_from_slice(&field.bytes[field.start..]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_that_is_too_wide_keeps_its_distance() {
        let mut text = Vec::new();
        push_time(&mut text, Some(1_000_000_020), false, 13);
        push_time(&mut text, Some(u64::MAX), false, 13);
        push_number(&mut text, None, 3);
        push_time_of_day(&mut text, 86_461_000_000_007, 19);
        assert_eq!(
            String::from_utf8(text).unwrap(),
            "  1.000000020 18446744073.709551615  - 00:01:01.000000007"
        );
    }
}
