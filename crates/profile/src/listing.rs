//! The events and metrics that a machine offers. No capture holds this.

use serde::Serialize;

/// What `events` found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Listing {
    /// Whether the machine has hardware counters.
    pub pmu: bool,
    /// Why whole kinds of event are missing or cannot be counted, one sentence each.
    pub notes: Vec<String>,
    /// The events.
    pub events: Vec<Listed>,
    /// The derived metrics.
    pub metrics: Vec<Listed>,
}

/// One event or metric.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Listed {
    /// The name that `-e` or `-M` takes.
    pub name: String,
    /// An event's source, such as `hardware`, or a metric's group.
    pub kind: &'static str,
    /// Whether this user can count it here.
    pub countable: Availability,
    /// What it counts or means.
    pub description: String,
}

/// Whether an event can be counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Availability {
    /// It can.
    Yes,
    /// In user mode only, for lack of rights.
    UserOnly,
    /// For the whole machine only.
    MachineOnly,
    /// It takes more rights to count it, or to find out.
    Root,
    /// The machine does not have it.
    No,
}
