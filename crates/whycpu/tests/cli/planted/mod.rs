//! Problems that were planted in programs and real servers. The first two sentences of the report name each one's cause,
//! and the healthy version of the same program gets no finding.

mod causes;
mod culprits;
mod waiting;

use crate::support::{Outcome, Sandbox, WHYCPU, eventually};
use serde_json::Value;
use std::process::Command;

/// Findings that tell of the machine that the tests run on, and not of the program.
const OF_THE_MACHINE: [&str; 6] =
    ["no-limit", "limit-not-visible", "limit-not-a-cap", "throttled", "contended", "steal"];
/// With so many samples, chance does not turn a share of a half into one of a fifth.
const ENOUGH_SAMPLES: u32 = 60;
/// Only a sample at the end of a system call has its result. In a loop of Python that is one in thirty.
const ENOUGH_FOR_RESULTS: u32 = 500;

fn source(file: &str) -> String {
    format!("{}/tests/programs/planted/{file}", env!("CARGO_MANIFEST_DIR"))
}

/// What `inspect` said.
pub struct Inspected {
    pub summary: Value,
    pub report: String,
}

impl Inspected {
    /// Inspects `target` for `span`, and leaves the capture in `a.whycpu`.
    pub fn of(sandbox: &Sandbox, target: &str, span: &str) -> Self {
        Self::by(sandbox, sandbox.command(WHYCPU), target, span)
    }

    /// The same with a `whycpu` that may have other rights.
    fn by(sandbox: &Sandbox, mut whycpu: Command, target: &str, span: &str) -> Self {
        let outputs = ["-o", "a.json", "-o", "a.whycpu", "-o", "a.txt"];
        Outcome::of(whycpu.args(["inspect", target, "--for", span, "-q"]).args(outputs)).expect_status(0);
        Self { summary: sandbox.json("a.json"), report: sandbox.text("a.txt") }
    }

    /// Inspects a busy `target` for ever longer, until it has had the CPU for enough samples.
    pub fn of_busy(sandbox: &Sandbox, target: &str) -> Self {
        Self::of_busy_by(sandbox, || sandbox.command(WHYCPU), target, ENOUGH_SAMPLES)
    }

    fn of_busy_by(sandbox: &Sandbox, whycpu: impl Fn() -> Command, target: &str, enough: u32) -> Self {
        let mut seconds = (f64::from(enough) / 250.0).max(0.5);
        eventually(|| {
            let inspected = Self::by(sandbox, whycpu(), target, &format!("{seconds}s"));
            seconds *= 2.0;
            let samples = inspected.summary["samples"].as_u64().unwrap();
            if samples >= enough.into() { Ok(inspected) } else { Err(format!("{samples} samples")) }
        })
    }

    fn findings(&self) -> impl Iterator<Item = &Value> {
        let all = self.summary["findings"].as_array().unwrap().iter();
        all.filter(|finding| OF_THE_MACHINE.iter().all(|kind| finding["kind"] != *kind))
    }

    /// The answer, and the first sentence of the first finding about the program.
    pub fn first_two_sentences(&self) -> String {
        let finding = self.findings().next().map_or("", |finding| finding["text"].as_str().unwrap());
        format!("{} {}", self.report.lines().next().unwrap(), finding.split(". ").next().unwrap())
    }

    /// Checks that the first two sentences hold each of `words`.
    #[track_caller]
    pub fn expect_cause(&self, words: &[&str]) {
        let lead = self.first_two_sentences();
        assert!(words.iter().all(|word| lead.contains(word)), "{words:?} do not lead:\n{}", self.report);
    }

    #[track_caller]
    pub fn expect_no_finding(&self) {
        assert!(self.findings().next().is_none(), "{}", self.report);
    }
}
