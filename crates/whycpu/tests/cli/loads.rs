//! Runs the modes of `loads.c`, for the tests of the commands that sample.

use crate::support::{Running, Sandbox, eventually};
use serde_json::Value;
use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};
use whycpu_linux::process::{Process, State};

impl Sandbox {
    pub fn loads(&self) -> String {
        self.compile("loads.c", &["-fomit-frame-pointer"])
    }

    /// Inspects a busy process for ever longer, until it has had the CPU for 50 samples. Gives the summary, and
    /// leaves the capture in `a.whycpu`.
    pub fn inspect_busy(&self, target: &Running) -> Value {
        let inspect = |span| self.summary(&["inspect", &target.pid(), "--for", span, "-o", "a.whycpu"]);
        let mut summaries = ["500ms", "2s", "8s", "32s"].into_iter().map(inspect);
        summaries.find(|summary| number(&summary["samples"]) >= 50.0).expect("it is never sampled")
    }
}

/// Starts a mode, and waits until it is under way. Its input stays open.
pub fn start(command: &mut Command) -> Running {
    let mut running = Running::start(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
    await_line(running.0.stdout.as_mut().unwrap(), "ready");
    running
}

/// Starts the mode `later`, and waits until it is blocked on its input.
pub fn start_idle(sandbox: &Sandbox) -> Running {
    let running = start(sandbox.command(sandbox.loads()).arg("later"));
    let process = Process::open(running.0.id()).unwrap();
    eventually(|| match process.stat().unwrap().state {
        State::Sleeping => Ok(()),
        state => Err(format!("{state:?}")),
    });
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

/// The part of the samples or instructions that lies under the function `name`, which may not have run.
pub fn share(summary: &Value, name: &str) -> f64 {
    let function = summary["functions"].as_array().unwrap().iter().find(|function| function["name"] == name);
    let total = summary.get("samples").unwrap_or(&summary["instructions"]);
    function.map_or(0.0, |function| number(&function["inclusive"])) / number(total)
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
