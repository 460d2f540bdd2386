//! The one model that every measuring command fills and every view reads, and its capture file.
//!
//! This crate never touches the operating system. `docs/capture-format.md` says how a capture may grow.

mod addresses;
mod apportion;
mod call_sites;
mod call_tree;
pub mod capture;
mod code;
mod contexts;
mod costs;
mod counters;
mod decoding;
mod exact;
mod find;
mod finding;
mod inlined;
mod leb128;
mod listing;
mod load;
mod merge;
mod names;
mod paths;
mod pools;
mod run;
mod sampling;
mod select;
mod sites;
mod stacks;
mod table;
mod tasks;
mod timeline;
mod totals;
mod validate;
mod walk;

pub use apportion::apportion;
pub use call_sites::*;
pub use call_tree::*;
pub use code::*;
pub use contexts::*;
pub use costs::*;
pub use counters::*;
pub use decoding::*;
pub use exact::*;
pub use finding::*;
pub use listing::*;
pub use load::*;
pub use merge::{MergeError, Merger};
pub use names::*;
pub use paths::*;
pub use pools::*;
pub use run::*;
pub use sampling::*;
pub use select::{SelectError, Selection};
pub use sites::*;
pub use stacks::*;
pub use table::*;
pub use tasks::*;
pub use timeline::*;
pub use totals::*;
pub use whycpu_address::{LinkAddress, RunAddress};

/// Everything that one command measured, with names resolved.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    /// What was measured, where, and how it ended.
    pub run: Run,
    /// What the values in contexts, sites, call sites, regions and samples count.
    pub costs: CostTable,
    /// The measured processes, the first one first.
    pub processes: Table<Process>,
    /// Their threads.
    pub threads: Table<Thread>,
    /// Executables, libraries and regions of generated code, merged across processes.
    pub modules: Table<Module>,
    /// Functions, merged across processes.
    pub functions: Table<Function>,
    /// Paths of source files.
    pub source_files: Table<SourceFile>,
    /// Source positions.
    pub locations: Table<Location>,
    /// Each thread's calling-context tree. A parent comes before its children.
    pub contexts: Table<Context>,
    /// Calls that did not get a context of their own.
    pub folded_calls: Vec<FoldedCall>,
    /// Conclusions, most important first.
    pub findings: Vec<Finding>,
    /// What was lost, estimated or not counted, one sentence each.
    pub caveats: Vec<String>,
    /// Present when instructions were counted by running the program.
    pub exact: Option<Exact>,
    /// Present when stacks were sampled.
    pub sampling: Option<Sampling>,
    /// Present when calls were recorded in order.
    pub timeline: Option<Timeline>,
    /// Present when processor events were counted.
    pub counters: Option<Counters>,
    /// Present when a recording was decoded.
    pub decoding: Option<Decoding>,
}
