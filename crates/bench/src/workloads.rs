//! The real programs of `workloads.sh`.

use crate::bench::{Bench, repository};
use crate::job::Job;
use anyhow::{Context, Result};

/// A real program with its input.
pub struct Workload {
    /// `nine`, `others` or `start-up`.
    pub set: String,
    pub name: String,
    pub native: Job,
}

/// Writes the inputs into the scratch folder, and returns the programs.
pub fn prepare(bench: &Bench) -> Result<Vec<Workload>> {
    let listing = bench.job("bash").args([repository("crates/bench/workloads.sh")]).output()?;
    let parse = |line: &str| {
        let (set, rest) = line.split_once('\t')?;
        let (name, command) = rest.split_once('\t')?;
        Some(Workload { set: set.into(), name: name.into(), native: bench.job(command) })
    };
    listing.lines().map(parse).collect::<Option<_>>().context("workloads.sh printed a malformed line")
}
