//! Numbers for the listing, which has too many for `write!`. Eight digits are worked out at once, a byte of
//! a word each, and every append has a fixed length, so that it compiles to a store.

use super::SECOND;
use std::io::Write;

const EIGHT_DIGITS: u64 = 100_000_000;
const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
const ZEROS: u64 = EACH_BYTE * b'0' as u64;
const SPACES: u64 = EACH_BYTE * b' ' as u64;

/// The digits of a number below 10^8, the first in the lowest byte.
#[inline(always)]
fn decimal_digits(number: u64) -> u64 {
    let fours = (number / 10_000) | ((number % 10_000) << 32);
    let hundreds = ((fours * 10_486) >> 20) & 0x0000_007f_0000_007f;
    let twos = hundreds | ((fours - 100 * hundreds) << 16);
    let tens = ((twos * 103) >> 10) & 0x000f_000f_000f_000f;
    tens | ((twos - 10 * tens) << 8)
}

/// Those digits as text, with spaces for the leading zeros.
#[inline(always)]
fn blanked(number: u64) -> u64 {
    let digits = decimal_digits(number);
    let shown = u64::MAX << ((digits | 1 << 56).trailing_zeros() & !7);
    SPACES | (digits | ZEROS) & shown
}

/// Appends `number` in `width` columns, up to 24, or in more after a space.
#[inline(always)]
pub(super) fn push_number(text: &mut Vec<u8>, number: Option<u64>, width: usize) {
    let words = match number {
        None => [SPACES, SPACES, u64::from_le_bytes(*b"       -")],
        Some(wide) if wide >= 10u64.pow(width.min(17) as u32 - 1) => return push_wide(text, wide, width),
        Some(low @ ..EIGHT_DIGITS) => [SPACES, SPACES, blanked(low)],
        Some(number) => {
            [SPACES, blanked(number / EIGHT_DIGITS), decimal_digits(number % EIGHT_DIGITS) | ZEROS]
        }
    };
    text.extend_from_slice(&words.map(u64::to_le_bytes).as_flattened()[24 - width..]);
}

/// Appends `number` with no padding.
pub(super) fn push_decimal(text: &mut Vec<u8>, number: u32) {
    if number >= 10 {
        push_decimal(text, number / 10);
    }
    text.push(b'0' + (number % 10) as u8);
}

#[cold]
fn push_wide(text: &mut Vec<u8>, number: u64, width: usize) {
    let _ = write!(text, " {number:0$}", width - 1);
}

/// Ticks as they are, or nanoseconds as seconds.
#[inline(always)]
pub(super) fn push_time(text: &mut Vec<u8>, time: Option<u64>, is_ticks: bool, width: usize) {
    let Some(nanoseconds) = time.filter(|_| !is_ticks) else { return push_number(text, time, width) };
    let fraction = nanoseconds % SECOND;
    push_number(text, Some(nanoseconds / SECOND), width - 10);
    text.extend_from_slice(&[b'.', b'0' + (fraction / EIGHT_DIGITS) as u8]);
    text.extend_from_slice(&(decimal_digits(fraction % EIGHT_DIGITS) | ZEROS).to_le_bytes());
}

/// The time of day in UTC.
pub(super) fn push_time_of_day(text: &mut Vec<u8>, unix_ns: u64, width: usize) {
    let (seconds, fraction, padding) = (unix_ns / SECOND, unix_ns % SECOND, width - 18);
    let (hour, minute, second) = (seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
    let _ = write!(text, "{:padding$}{hour:02}:{minute:02}:{second:02}.{fraction:09}", "");
}

/// The eight hexadecimal digits of `number` as text, the first in the highest byte.
#[inline(always)]
fn hexadecimal_text(number: u32) -> u64 {
    let spread = |word: u64, shift: u32, mask: u64| (word | word << shift) & mask;
    let bytes = spread(spread(number.into(), 16, 0x0000_ffff_0000_ffff), 8, 0x00ff_00ff_00ff_00ff);
    let digits = spread(bytes, 4, 15 * EACH_BYTE);
    let letters = ((digits + 6 * EACH_BYTE) >> 4) & EACH_BYTE;
    digits + ZEROS + letters * u64::from(b'a' - b'9' - 1)
}

/// Appends `number` in hexadecimal, with `at_least` digits, up to 16.
#[inline(always)]
pub fn push_hex(text: &mut Vec<u8>, number: u64, at_least: usize) {
    let digits = ((number | 1).ilog2() as usize / 4 + 1).max(at_least.min(16));
    if digits > 8 {
        push_hex_half(text, (number >> 32) as u32, digits - 8);
    }
    push_hex_half(text, number as u32, digits.min(8));
}

#[inline(always)]
fn push_hex_half(text: &mut Vec<u8>, number: u32, digits: usize) {
    let unused = 8 - digits;
    text.extend_from_slice(&(hexadecimal_text(number) << (8 * unused)).to_be_bytes());
    text.truncate(text.len() - unused);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_size_of_number_reads_as_format_writes_it() {
        let powers = (0..20).map(|exponent| 10u64.pow(exponent));
        let scattered =
            (0..64 * 200).map(|index: u64| index.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (index % 64));
        for number in powers.flat_map(|power| [power - 1, power]).chain(0..10_000).chain(scattered) {
            let mut text = Vec::new();
            push_number(&mut text, Some(number), 9);
            push_time(&mut text, Some(number), true, 21);
            push_time(&mut text, Some(number), false, 13);
            push_hex(&mut text, number, 1);
            push_hex(&mut text, number, 16);
            let (seconds, fraction) = (number / SECOND, number % SECOND);
            let expected =
                format!(" {number:8} {number:20} {seconds:2}.{fraction:09}{number:x}{number:016x}");
            assert_eq!(String::from_utf8(text).unwrap(), expected);
        }
    }
}
