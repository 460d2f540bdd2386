//! Runs the modes of `loads.c`, for the tests of the commands that sample.

use crate::support::{Running, Sandbox};
use serde_json::Value;
use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

impl Sandbox {
    pub fn loads(&self) -> String {
        self.compile("loads.c", &["-fomit-frame-pointer"])
    }
}

/// Starts a mode, and waits until it is under way. Its input stays open.
pub fn start(command: &mut Command) -> Running {
    let mut running = Running::start(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
    await_line(running.0.stdout.as_mut().unwrap(), "ready");
    running
}

/// Reads up to the end of the first line that holds `wanted`, and no further.
#[track_caller]
pub fn await_line(stream: &mut impl Read, wanted: &str) {
    let mut lines = BufReader::with_capacity(1, stream).lines();
    assert!(lines.any(|line| line.unwrap().contains(wanted)), "no line holds {wanted:?}");
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

/// The text of the finding of this kind.
pub fn finding<'a>(summary: &'a Value, kind: &str) -> Option<&'a str> {
    summary["findings"].as_array().unwrap().iter().find(|finding| finding["kind"] == kind)?["text"].as_str()
}

#[track_caller]
pub fn expect_finding(summary: &Value, kind: &str, words: &[&str]) {
    let text = finding(summary, kind).unwrap_or_else(|| panic!("no {kind} in {:#}", summary["findings"]));
    words.iter().for_each(|word| crate::support::assert_contains(text, word));
}

/// The threads that began in `entry`.
pub fn pool<'a>(summary: &'a Value, entry: &str) -> Vec<&'a Value> {
    summary["threads"].as_array().unwrap().iter().filter(|thread| thread["entry"] == entry).collect()
}

pub fn cpu_seconds<'a>(threads: impl IntoIterator<Item = &'a Value>) -> f64 {
    threads
        .into_iter()
        .map(|thread| number(&thread["user_seconds"]) + number(&thread["kernel_seconds"]))
        .sum()
}
