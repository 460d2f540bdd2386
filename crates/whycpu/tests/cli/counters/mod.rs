//! `events`, `stat`, `pdump` and `serve`.

mod events;
mod pdump;
mod pmu;
mod pprof;
mod prometheus;
mod reports;
mod serve;
mod stat;

use serde_json::Value;

/// The row of `event` on `cpu`, or its total, in a summary or a part of one.
#[track_caller]
fn row<'a>(summary: &'a Value, event: &str, cpu: Option<u64>) -> &'a Value {
    let mut rows = summary["counters"].as_array().unwrap().iter();
    rows.find(|row| row["event"] == event && row["cpu"].as_u64() == cpu)
        .unwrap_or_else(|| panic!("no {event} in {summary:#}"))
}

#[track_caller]
fn total(summary: &Value, event: &str) -> u64 {
    row(summary, event, None)["count"]
        .as_u64()
        .unwrap_or_else(|| panic!("{event} was not counted in {summary:#}"))
}

#[track_caller]
fn assert_near(found: u64, expected: u64, tolerance: f64) {
    assert!(found.abs_diff(expected) as f64 <= expected as f64 * tolerance, "{found} is far from {expected}");
}

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}
