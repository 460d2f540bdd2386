//! What is known of a profile that was read from another tool's file.

use crate::{Kind, Profile};
use serde::{Deserialize, Serialize};

/// The format of another tool's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ImportFormat {
    /// pprof's protocol buffer.
    Pprof,
    /// Callgrind's text.
    Callgrind,
    /// The part of that format which cachegrind writes.
    Cachegrind,
    /// Folded stacks.
    Folded,
    /// The JSON of V8's profiler.
    Cpuprofile,
}

impl std::fmt::Display for ImportFormat {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// How much a file tells of who called a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Callers {
    /// Nothing. Each function is a root.
    Unknown,
    /// The calls between each two functions. All functions lie under one [`crate::FOLDED`] context.
    Graph,
    /// Whole stacks.
    Stacks,
}

/// The facts of another tool's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Import {
    /// Its format.
    pub format: ImportFormat,
    /// What it tells of callers.
    pub callers: Callers,
    /// Whether its costs come from samples, and so have noise.
    pub is_sampled: bool,
    /// Whether it names the executable or library of each function.
    pub has_modules: bool,
    /// Samples for each second on a CPU, or 0 where that is unknown.
    pub rate_hz: u32,
}

impl Import {
    /// What holds for the sum of two files.
    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            format: self.format,
            callers: self.callers.min(other.callers),
            is_sampled: self.is_sampled || other.is_sampled,
            has_modules: self.has_modules && other.has_modules,
            rate_hz: if self.rate_hz == other.rate_hz { self.rate_hz } else { 0 },
        }
    }
}

impl Profile {
    /// What is known of callers. whycpu's own measurements have stacks.
    pub fn callers(&self) -> Callers {
        self.run.import.map_or(Callers::Stacks, |import| import.callers)
    }

    /// Whether it is known what a function costs with its callees.
    pub fn knows_inclusive_costs(&self) -> bool {
        self.callers() != Callers::Unknown
    }

    /// Samples for each second on a CPU, or 0 where that is unknown.
    pub fn rate_hz(&self) -> u32 {
        let own = self.sampling.as_ref().map(|sampling| sampling.rate_hz);
        own.or(self.run.import.map(|import| import.rate_hz)).unwrap_or(0)
    }

    /// Whether calls were counted.
    pub fn counts_calls(&self) -> bool {
        let of_import = |import: Import| import.callers == Callers::Graph && !import.is_sampled;
        self.run.import.map_or(!self.run.kind.is_sampled(), of_import)
    }

    /// The command that measured, or for another tool's file the one that measures most like that tool.
    pub fn measured_like(&self) -> Kind {
        let Some(import) = self.run.import else { return self.run.kind };
        let cost = self.shown_cost();
        match cost.unit {
            crate::Unit::Nanoseconds if cost.name != CPU_TIME => Kind::Trace,
            _ if import.is_sampled => Kind::Inspect,
            _ => Kind::Exact,
        }
    }
}

/// pprof's name for the time that samples on a CPU stand for.
pub const CPU_TIME: &str = "cpu";
