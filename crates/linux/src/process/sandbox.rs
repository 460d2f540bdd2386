//! Whether a process is under seccomp filters that whycpu is not under itself.
//!
//! Only root outside any filter can read a filter. Everyone else sees a count, and has to tell from where the filters
//! came: they are inherited, and never removed.

use super::Process;

/// Deeper than any real family of processes.
const MAX_ANCESTORS: usize = 4096;

/// The process `pid`, its parent, and so on as far as this PID namespace shows.
fn lineage(pid: u32) -> Vec<u32> {
    let parent =
        |&pid: &u32| Some(Process::open(pid).ok()?.stat().ok()?.parent).filter(|&parent| parent != 0);
    std::iter::successors(Some(pid), parent).take(MAX_ANCESTORS).collect()
}

fn filters_of(pid: u32) -> u64 {
    Process::open(pid).and_then(|process| process.status()).map_or(0, |status| status.seccomp_filters)
}

impl Process {
    /// How many of its oldest seccomp filters are whycpu's as well.
    pub fn filters_shared_with_us(&self) -> u64 {
        let own = filters_of(std::process::id());
        if own == 0 {
            return 0;
        }
        let (ours, theirs) = (lineage(std::process::id()), lineage(self.pid));
        let namespace = |pid| Process::open(pid).and_then(|process| process.link("ns/pid")).ok();
        let sources = match theirs.iter().find(|pid| ours.contains(pid)) {
            Some(&common) => vec![common],
            // A container's runtime gives what it starts in there the filter of the container's first process.
            None if namespace(self.pid) == namespace(std::process::id()) => {
                ours.last().copied().into_iter().chain([1]).collect()
            }
            None => return 0,
        };
        sources.into_iter().map(filters_of).fold(own, u64::min)
    }

    /// Whether thread `tid` may be under a filter that whycpu is not under.
    pub fn has_own_filters(&self, tid: u32) -> bool {
        let count = self.thread_status(tid).map_or(0, |status| status.seccomp_filters);
        count > 0 && count > self.filters_shared_with_us()
    }
}
