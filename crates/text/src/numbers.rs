//! Numbers as people read them.

use std::time::{Duration, UNIX_EPOCH};

/// Stands for a value that is not known, which is never shown as 0.
pub const UNKNOWN: &str = "-";

/// `1234567` as `1,234,567`.
pub fn grouped(number: u64) -> String {
    let digits = number.to_string();
    let mut text = String::with_capacity(digits.len() * 4 / 3);
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// `1 thread`, `2 threads`, `1,024 processes`.
pub fn counted(number: u64, noun: &str) -> String {
    match noun.strip_suffix('y') {
        _ if number == 1 => format!("1 {noun}"),
        Some(stem) => format!("{} {stem}ies", grouped(number)),
        None if noun.ends_with(['s', 'h']) => format!("{} {noun}es", grouped(number)),
        None => format!("{} {noun}s", grouped(number)),
    }
}

/// A fraction as a percentage. Rounding never makes it look like nothing or like everything.
pub fn percent(fraction: f64) -> String {
    match fraction * 100.0 {
        value if !value.is_finite() => UNKNOWN.into(),
        value if value > 0.0 && value < 0.05 => "<0.1%".into(),
        value if (99.95..100.0).contains(&value) => ">99.9%".into(),
        value => format!("{value:.1}%"),
    }
}

/// The decimals that show `digits` digits of `value`. A logarithm would make every command load libm.
pub fn decimals_for(value: f64, digits: i32) -> usize {
    (0..20).take_while(|&decimals| value.abs() * 10f64.powi(decimals) < 10f64.powi(digits - 1)).count()
}

/// `part` as a percentage of `whole`.
pub fn share(part: u64, whole: u64) -> String {
    percent(part as f64 / whole as f64)
}

/// Nanoseconds to three digits, such as `1.25 ms`.
pub fn duration(nanoseconds: u64) -> String {
    match nanoseconds / 1_000_000_000 {
        seconds @ 3600.. => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
        seconds @ 120.. => format!("{} min {} s", seconds / 60, seconds % 60),
        _ => scaled(nanoseconds, 1000.0, &["ns", "µs", "ms", "s"]),
    }
}

/// A size to three digits, such as `1.25 MiB`.
pub fn bytes(size: u64) -> String {
    scaled(size, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

/// Nanoseconds since 1970 as `2027-01-02 04:12:13 UTC`.
pub fn date(unix_ns: u64) -> String {
    let time = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_nanos(unix_ns));
    time.to_string().replace('T', " ").replace('Z', " UTC")
}

/// One block for each value, whose height is the value's share of `full`.
pub fn sparkline(values: impl IntoIterator<Item = f64>, full: f64) -> String {
    const BLOCKS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    values.into_iter().map(|value| BLOCKS[((value / full * 8.0).ceil() as usize).min(8)]).collect()
}

fn scaled(number: u64, step: f64, units: &[&str]) -> String {
    let (mut value, mut unit) = (number as f64, 0);
    while value >= 999.5 && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    let decimals = if unit == 0 { 0 } else { usize::from(value < 99.95) + usize::from(value < 9.995) };
    format!("{value:.decimals$} {}", units[unit])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_grouped_and_nouns_agree() {
        assert_eq!([0, 999, 1000, 1234567].map(grouped), ["0", "999", "1,000", "1,234,567"]);
        assert_eq!(counted(1, "process"), "1 process");
        assert_eq!(["process", "entry"].map(|noun| counted(2, noun)), ["2 processes", "2 entries"]);
    }

    #[test]
    fn a_share_is_never_rounded_to_nothing_or_everything() {
        let shares = [0, 1, 5000, 9999, 10000].map(|part| share(part, 10000));
        assert_eq!(shares, ["0.0%", "<0.1%", "50.0%", ">99.9%", "100.0%"]);
        assert_eq!(share(0, 0), UNKNOWN);
    }

    #[test]
    fn durations_keep_three_digits() {
        let durations = [999, 1250, 999_600, 12_340_000, 130_000_000_000].map(duration);
        assert_eq!(durations, ["999 ns", "1.25 µs", "1.00 ms", "12.3 ms", "2 min 10 s"]);
    }
}
