//! What `decode` learns beside the calling contexts.

use serde::{Deserialize, Serialize};

/// The facts of a `decode` run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Decoding {
    /// The size of all traces.
    pub trace_bytes: u64,
    /// Call instructions.
    pub calls: u64,
    /// Return instructions.
    pub returns: u64,
    /// How often the processor or the recorder lost packets.
    pub overflows: u64,
    /// The places where a trace could not be followed, by cause.
    pub errors: Vec<TraceErrors>,
    /// Packets by name. Only if they were all that was read, and no instruction was counted.
    pub packets: Option<Vec<(String, u64)>>,
}

/// The errors of one cause.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TraceErrors {
    /// The cause, which names the file if one is missing.
    pub cause: String,
    /// How many there were.
    pub count: u64,
    /// The trace that has the first.
    pub trace: String,
    /// Its offset there.
    pub offset: u64,
    /// The address that the flow had reached.
    pub address: Option<u64>,
}

impl Decoding {
    /// The errors of all causes.
    pub fn error_count(&self) -> u64 {
        self.errors.iter().fold(0, |sum, errors| sum.saturating_add(errors.count))
    }

    /// Adds the counts of another run.
    pub fn add(&mut self, other: Self) {
        let Self { trace_bytes, calls, returns, overflows, errors, packets } = other;
        let sums = [&mut self.trace_bytes, &mut self.calls, &mut self.returns, &mut self.overflows];
        for (sum, count) in sums.into_iter().zip([trace_bytes, calls, returns, overflows]) {
            *sum = sum.saturating_add(count);
        }
        self.errors.extend(errors);
        for (name, count) in packets.into_iter().flatten() {
            let sums = self.packets.get_or_insert_default();
            match sums.iter_mut().find(|(known, _)| *known == name) {
                Some((_, sum)) => *sum = sum.saturating_add(count),
                None => sums.push((name, count)),
            }
        }
    }
}
