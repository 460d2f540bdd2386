//! What `exact` learns beside the calling contexts.

use crate::{Function, Id};
use serde::{Deserialize, Serialize};

/// How instructions were counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    /// By binary translation.
    #[default]
    Translate,
    /// By single-stepping.
    Step,
}

/// The facts of an `exact` run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Exact {
    /// How instructions were counted.
    pub engine: Engine,
    /// Whether the run ended by itself with status 0, and nothing in it went uncounted.
    pub complete: bool,
    /// The regions that the program marked.
    pub regions: Vec<Region>,
    /// System calls by name, most frequent first.
    pub system_calls: Vec<(String, u64)>,
    /// Iterations of `rep` instructions, each of which counts as one instruction; most first.
    pub rep_iterations: Vec<(Id<Function>, u64)>,
    /// The total of every run, this one first, when the command was repeated.
    pub repeats: Vec<u64>,
}

/// A named stretch between two markers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Region {
    /// The name that the program gave it.
    pub name: String,
    /// How often it was entered.
    pub entries: u64,
    /// Instructions inside it, over all entries and threads.
    pub instructions: u64,
}
