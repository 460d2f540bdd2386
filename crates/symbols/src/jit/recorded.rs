//! The names that a runtime left in its files, for samples that another tool has recorded.

use super::functions::{Functions, Presence, Published, When};
use super::jitdump;
use super::source::Reading;
use std::fs::File;
use std::ops::Range;
use std::path::Path;
use whycpu_address::RunAddress;

/// What one perf map or jitdump says. Where several functions had an address in turn and no times tell them apart,
/// the address has no name.
#[derive(Debug)]
pub struct RecordedJitNames {
    functions: Functions,
    is_timed: bool,
}

impl RecordedJitNames {
    /// Reads the file at `path`, as far as it is undamaged. The times in a jitdump are used if the samples'
    /// times `are_monotonic` too.
    pub fn read(path: &Path, are_monotonic: bool) -> Option<Self> {
        // Opening a pipe would wait for ever.
        let length = path.metadata().ok().filter(|status| status.is_file())?.len();
        let file = File::open(path).ok()?;
        let is_timed = are_monotonic && jitdump::has_monotonic_times(&file);
        let mut functions = Functions::default();
        let mut reading = Reading {
            functions: &mut functions,
            source: 0,
            written: When { earliest_ns: 0, latest_ns: u64::MAX },
            lifetime: 1..if is_timed { u64::MAX } else { 1 },
        };
        let _ = reading.read_records(path, &file, &mut 0, length);
        Some(Self { functions, is_timed })
    }

    /// Whether [`Self::at`] may give different answers for different times.
    pub fn depends_on_time(&self) -> bool {
        self.is_timed
    }

    /// The bounds and name of the generated function that held `address` at `time_ns`.
    pub fn at(&self, address: RunAddress, time_ns: u64) -> Option<(Range<RunAddress>, &str)> {
        // This is asked only of functions that may have been loaded after `time_ns`.
        let presence =
            |it: &Published| if it.loaded.is_exact() { Presence::Absent } else { Presence::Unchanged };
        let function = self.functions.at(address, time_ns.min(u64::MAX - 1), presence)?;
        Some((function.bounds.clone(), &function.name))
    }
}
