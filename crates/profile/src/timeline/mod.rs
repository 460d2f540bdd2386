//! The call timeline: every call of each thread in order, with its time.

mod breakdown;
mod calls;
mod contexts;
mod durations;
mod edit;
mod outliers;
mod spans;
#[cfg(test)]
mod tests;
mod time_tree;
mod track;
mod values;

pub use breakdown::{Breakdown, TimePart, TimePartKind};
pub use calls::{Call, Calls};
pub use durations::{Durations, SlowCall};
pub use outliers::{Outlier, delays, outliers};
pub use spans::SpanTotal;
pub use track::{Event, Events, Moment, SystemCallDetails, Track, TrackBuilder};
pub use values::{Value, Values};

use crate::Id;
use serde::{Deserialize, Serialize};

/// What the times of a [`Timeline`] count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Clock {
    /// Nanoseconds since [`crate::Run::started_unix_ns`].
    #[default]
    Nanoseconds,
    /// Instructions, for a recording that has no usable time.
    Instructions,
}

/// The calls that `trace` recorded or `decode` found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    /// The unit of every time in the tracks.
    pub clock: Clock,
    /// One track for each thread.
    pub tracks: Vec<Track>,
    /// The names of system calls, regions and the like, which [`Span::label`] refers to.
    pub labels: crate::Table<String>,
    /// Events that happened inside the recorded stretch and were not kept.
    pub lost_events: u64,
    /// What recording adds to each call, in picoseconds, where it was measured.
    pub overhead_ps_per_call: Option<u64>,
    /// The call or region that ended the recording.
    pub trigger: Option<Trigger>,
    /// In a result of `trace`, how long the calls of each function took, in table order. A function with no
    /// whole call has none.
    pub durations: Vec<Option<Durations>>,
    /// Where the time of the slowest calls went, and that of the trigger's.
    #[serde(default)]
    pub breakdowns: Vec<Breakdown>,
}

/// What ended a recording that was waiting for a trigger.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trigger {
    /// The function or region.
    pub name: String,
    /// When it fired.
    pub time: u64,
    /// How long the call or region took, if the trigger waited for its end.
    pub duration: Option<u64>,
    /// When the call or region began.
    #[serde(default)]
    pub start: Option<u64>,
    /// Its thread's id in the system.
    #[serde(default)]
    pub tid: Option<u32>,
}

/// What a thread did during a [`Span`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SpanKind {
    /// It was in the system call that the label names.
    SystemCall,
    /// It was not on a CPU.
    OffCpu,
    /// whycpu held it, for the reason in the label. This time is left out of every duration.
    Pause,
    /// It was inside the region that the label names.
    Region,
    /// The recording cannot be followed here, for the reason in the label.
    Error,
}

/// A stretch of a thread's time that is no call. Spans may overlap calls and each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "(SpanKind, Id<String>, u64, u64)")]
pub struct Span {
    /// What it is.
    pub kind: SpanKind,
    /// Its name.
    pub label: Id<String>,
    /// When it began.
    pub start: u64,
    /// When it ended; never before `start`.
    pub end: u64,
}

/// A capture has a great many, so it stores their fields with no names.
impl From<Span> for (SpanKind, Id<String>, u64, u64) {
    fn from(span: Span) -> Self {
        (span.kind, span.label, span.start, span.end)
    }
}

impl Timeline {
    /// The id of the label `name`, added if it is new. The search is linear, so keep the ids of busy labels.
    pub fn label(&mut self, name: &str) -> Id<String> {
        let known = self.labels.iter().position(|label| label == name);
        known.map_or_else(|| self.labels.add(name.to_owned()), Id::new)
    }

    /// The times of the first and the last event, if there is any.
    pub fn extent(&self) -> Option<(u64, u64)> {
        let extents = self.tracks.iter().map(|track| (track.start, track.end));
        extents.reduce(|(start, end), (from, to)| (start.min(from), end.max(to)))
    }
}
