//! What `exact` learns beside the calling contexts.

use crate::{Costs, Function, Id, Part, Simulation};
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
    /// What other threads ran beside the parts that were marked or selected.
    pub side_work: Vec<SideWork>,
    /// Present if caches and branches were simulated.
    #[serde(default)]
    pub simulation: Option<Simulation>,
    /// Tells whether two runs had the same arguments. It is too short to give away a secret among them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments_digest: Option<u16>,
    /// Under Valgrind's options, its parts until they are [joined](crate::Profile::join_parts).
    #[serde(skip)]
    pub parts: Vec<Part>,
}

impl Exact {
    /// The caveat of a run whose random bytes were fixed.
    pub const PREDICTABLE_KEYS: &str =
        "The program's random bytes were fixed, so any key that it made is predictable.";
}

/// What other threads and child processes ran during a part of the run, and is not counted in it. They may have
/// been working for it, as a pool does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SideWork {
    /// The region. `None` stands for the selected functions, or the time in which a thread was switched on.
    pub region: Option<String>,
    /// How many instructions. Which of them fall into the part can depend on the order in which threads run.
    pub instructions: u64,
}

impl SideWork {
    /// A thread may run this many instructions just to start, or to go to sleep.
    pub const NEGLIGIBLE: u64 = 10_000;

    /// When it ran, as the end of a sentence.
    pub fn period(&self) -> String {
        self.region
            .as_ref()
            .map_or("while counting was on".into(), |name| format!("during the region {name}"))
    }
}

/// A named stretch between two markers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Region {
    /// The name that the program gave it.
    pub name: String,
    /// How often it was entered.
    pub entries: u64,
    /// What was spent inside it, over all entries and threads.
    pub costs: Costs,
    /// How many of the entries were a thread's first. Those find the caches cold, and may set things up.
    #[serde(default)]
    pub first_entries: u64,
    /// Their part of the costs.
    #[serde(default)]
    pub first_costs: Costs,
}
