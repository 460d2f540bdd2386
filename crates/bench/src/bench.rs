//! What a suite is given: the binary, a scratch folder, and the method of comparison.

use crate::job::Job;
use crate::usage::Usage;
use anyhow::{Context, Result};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tempfile::TempDir;

/// A command is timed until it has had this many runs or this much time, whichever comes first.
const RUNS: u32 = 200;
const PATIENCE: Duration = Duration::from_secs(2);
/// A run as long as this is not repeated, though watching its memory has slowed it a little.
const TOO_LONG_TO_REPEAT: Duration = Duration::from_secs(8);

/// The flags that choose rows and how they are timed.
#[derive(Debug, clap::Args)]
pub struct Method {
    /// Only the rows whose name contains one of these words
    #[arg(long, value_name = "WORD,...", value_delimiter = ',')]
    only: Vec<String>,
    /// Leave the peers out, which are the slow part
    #[arg(long)]
    no_peer: bool,
    /// How often each command is timed at most; the median is reported
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    runs: Option<u32>,
}

/// The surroundings of one suite.
pub struct Bench<'a> {
    whycpu: &'a Path,
    method: &'a Method,
    folder: TempDir,
}

/// A path in the checkout.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

impl<'a> Bench<'a> {
    pub fn new(whycpu: &'a Path, method: &'a Method) -> Result<Self> {
        Ok(Bench { whycpu, method, folder: tempfile::tempdir()? })
    }

    /// A path in the scratch folder, where every job runs.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Whether the row with this name was asked for.
    pub fn wants(&self, row: &str) -> bool {
        self.method.only.is_empty() || self.method.only.iter().any(|word| row.contains(word))
    }

    /// Any program. `line` is split at spaces; [`Job::args`] adds words as they are.
    pub fn job(&self, line: &str) -> Job {
        Job::new(self.folder.path()).args(line.split_whitespace())
    }

    /// whycpu with the arguments in `line`.
    pub fn whycpu(&self, line: &str) -> Job {
        self.job("").args([self.whycpu]).args(line.split_whitespace().map(OsStr::new))
    }

    /// A peer, unless peers are left out.
    pub fn peer(&self, line: &str) -> Option<Job> {
        (!self.method.no_peer).then(|| self.job(line))
    }

    /// Runs the jobs in turn, round after round, so that a change in the machine's load hits all alike.
    ///
    /// The first round warms the caches and watches memory, which costs time. So it is not timed, unless
    /// the job is so slow that neither matters. Times are medians.
    pub fn compare<const N: usize>(&self, jobs: [Option<&Job>; N]) -> Result<[Option<Usage>; N]> {
        let mut first = Vec::new();
        for job in jobs {
            first.push(job.map(Job::run_watched).transpose()?);
        }
        let mut timed: Vec<Vec<Usage>> = first
            .iter()
            .map(|run| run.iter().filter(|run| run.wall > TOO_LONG_TO_REPEAT).cloned().collect())
            .collect();
        for _ in 0..self.method.runs.unwrap_or(RUNS) {
            for (job, runs) in jobs.iter().zip(&mut timed) {
                if runs.iter().map(|run| run.wall).sum::<Duration>() < PATIENCE {
                    runs.extend(job.map(Job::run).transpose()?);
                }
            }
        }
        let summaries = first.into_iter().zip(timed).map(|(first, runs)| {
            let wall = median(runs.iter().map(|run| run.wall))?;
            let cpu = median(runs.iter().map(|run| run.cpu))?;
            Some(Usage { wall, cpu, ..first? })
        });
        summaries.collect::<Vec<_>>().try_into().ok().context("a job went missing")
    }
}

/// The middle one of `times`.
pub fn median(times: impl Iterator<Item = Duration>) -> Option<Duration> {
    let mut times: Vec<_> = times.collect();
    times.sort();
    times.get(times.len() / 2).copied()
}
