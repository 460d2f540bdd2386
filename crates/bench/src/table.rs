//! Markdown tables, printed row by row. A figure that was not measured prints as a dash.

use std::time::Duration;

/// Starts a table under a line that says what it shows.
pub fn start(caption: &str, columns: &[&str]) {
    println!("\n{caption}\n\n| {} |\n| --- |{}", columns.join(" | "), " ---: |".repeat(columns.len() - 1));
}

pub fn row(name: &str, cells: &[String]) {
    println!("| {name} | {} |", cells.join(" | "));
}

pub fn time(time: impl Into<Option<Duration>>) -> String {
    figure(time.into().map(|time| time.as_secs_f64() * 1e3), " ms")
}

pub fn megabytes(bytes: impl Into<Option<u64>>) -> String {
    figure(bytes.into().map(|bytes| bytes as f64 / 1e6), " MB")
}

/// A ratio, such as `2.41x`.
pub fn times(ratio: impl Into<Option<f64>>) -> String {
    figure(ratio.into(), "x")
}

/// `value` to three figures or more, then its unit.
pub fn figure(value: impl Into<Option<f64>>, unit: &str) -> String {
    let Some(value) = value.into() else { return "-".into() };
    let decimals = [100.0, 10.0, 1.0].iter().filter(|&&bound| value.abs() < bound).count();
    format!("{value:.decimals$}{unit}")
}

pub fn geometric_mean(ratios: &[f64]) -> Option<f64> {
    let logarithms: f64 = ratios.iter().map(|ratio| ratio.ln()).sum();
    (!ratios.is_empty()).then(|| (logarithms / ratios.len() as f64).exp())
}
