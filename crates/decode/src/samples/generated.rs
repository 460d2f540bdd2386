//! The names of generated code, from the files that its runtime wrote for perf.

use crate::code::{CodeMap, FileIdentity};
use crate::perf::{PerfFile, Processes};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::path::Path;
use whycpu_address::RunAddress;
use whycpu_symbols::RecordedJitNames;

/// A process has one jitdump, or one for each of a few runtimes.
const MAX_JITDUMPS: usize = 16;

pub(super) struct GeneratedNames<'a> {
    processes: &'a Processes,
    code: &'a CodeMap,
    beside: &'a Path,
    has_monotonic_times: bool,
    /// By process: its jitdumps, and then its perf map.
    files: FxHashMap<u32, Vec<RecordedJitNames>>,
}

impl<'a> GeneratedNames<'a> {
    /// For `recording`, which lies in the folder `beside`. No file is read until it is needed.
    pub fn new(recording: &PerfFile, processes: &'a Processes, code: &'a CodeMap, beside: &'a Path) -> Self {
        let has_monotonic_times = recording.events.all.iter().all(|event| event.has_monotonic_times);
        Self { processes, code, beside, has_monotonic_times, files: FxHashMap::default() }
    }

    /// Reads the files of the process `pid`, and tells whether its names depend on the time.
    pub fn load(&mut self, pid: u32) -> bool {
        let files = self.files.entry(pid).or_insert_with(|| {
            let jitdumps = self.processes.jitdumps(pid).take(MAX_JITDUMPS).cloned();
            let read = |path: String| {
                let identity = FileIdentity { path, beside: self.beside.into(), ..FileIdentity::default() };
                let paths = self.code.candidates(&identity);
                paths.iter().find_map(|path| RecordedJitNames::read(path, self.has_monotonic_times))
            };
            jitdumps.chain([format!("/tmp/perf-{pid}.map")]).filter_map(read).collect()
        });
        files.iter().any(RecordedJitNames::depends_on_time)
    }

    /// The bounds and name of the function that `pid` had at `address` at `time`. If the memory's `creator` is
    /// another process, then `pid` has inherited the functions that lay there when it was forked.
    pub fn at(
        &self,
        pid: u32,
        creator: u32,
        address: RunAddress,
        time: u64,
    ) -> Option<(Range<RunAddress>, &str)> {
        let of = |pid, time| self.files.get(&pid)?.iter().find_map(|names| names.at(address, time));
        of(pid, time).or_else(|| of(creator, self.processes.forked_at(pid).filter(|_| creator != pid)?))
    }
}
