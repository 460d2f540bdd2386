//! The circumstances of a measurement.

use crate::Import;
use serde::{Deserialize, Serialize};

/// The command that measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Every instruction was counted as the program ran.
    #[default]
    Exact,
    /// Stacks were sampled, by whycpu or by perf.
    Inspect,
    /// Stacks were sampled around a spike.
    Watch,
    /// Every call was timed.
    Trace,
    /// A processor's trace was decoded.
    Decode,
    /// Counters only; there are no costs.
    Stat,
    /// Each thread's stack was taken once.
    Stacks,
    /// Another tool measured, and its file was read.
    Import,
}

impl Kind {
    /// Whether results of the two commands can be added up and compared.
    pub fn is_like(self, other: Self) -> bool {
        self == other || [self, other].iter().all(|kind| matches!(kind, Self::Inspect | Self::Watch))
    }

    /// Whether costs are samples, which leaves calls uncounted.
    pub fn is_sampled(self) -> bool {
        matches!(self, Self::Inspect | Self::Watch | Self::Stacks)
    }
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// Why a measurement stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    /// The first process exited with this status.
    Exited(i32),
    /// The first process was ended by this signal.
    Signalled(i32),
    /// The target went away, and its status is not known.
    Gone,
    /// The time asked for was over, or the input was.
    #[default]
    Elapsed,
    /// A trigger fired.
    Triggered,
    /// The user interrupted whycpu.
    Interrupted,
}

/// What was measured, where, and how it ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// The command that measured.
    pub kind: Kind,
    /// The program, cgroup or file as a report names it.
    pub target: String,
    /// The target's arguments. Empty unless the user asked to keep them: they may hold secrets.
    pub arguments: Vec<String>,
    /// The machine's name.
    pub host: String,
    /// The instruction set of [`crate::Function::code`], as `uname -m` spells it.
    pub architecture: String,
    /// The wall-clock time of time zero, in nanoseconds since 1970. Other times count from it.
    pub started_unix_ns: Option<u64>,
    /// How long the measurement lasted.
    pub duration_ns: Option<u64>,
    /// Why it stopped.
    pub ending: Ending,
    /// Options and machine properties that change the result, as name and value. Captures are
    /// comparable only where these are equal.
    pub settings: Vec<(String, String)>,
    /// Present when the result was read from another tool's file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub import: Option<Import>,
}

impl Run {
    /// The target, with its arguments if they were kept.
    pub fn command_line(&self) -> String {
        [std::slice::from_ref(&self.target), &self.arguments].concat().join(" ")
    }
}
