//! What is counted beside the calling contexts: instructions by address, system calls and `rep` iterations.

use crate::code::RoutineId;
use rustc_hash::FxHashMap;
use whycpu_profile::{Id, Thread};

const MIN_SITES_TO_MERGE: usize = 1 << 19;

/// Executions of one instruction.
#[derive(Clone, Copy, Debug)]
pub struct SiteCount {
    pub routine: RoutineId,
    pub thread: Id<Thread>,
    /// The link-time address.
    pub address: u64,
    pub count: u64,
}

/// The counts of a thread, or of the run.
#[derive(Debug, Default)]
pub struct Counts {
    /// An instruction may have several entries.
    pub sites: Vec<SiteCount>,
    merged_sites: usize,
    /// Once set, threads are no longer told apart in `sites`.
    pub threads_merged: bool,
    pub system_calls: FxHashMap<i64, u64>,
    pub rep_iterations: FxHashMap<RoutineId, u64>,
}

impl Counts {
    #[inline]
    pub fn add_site(&mut self, site: SiteCount) {
        self.sites.push(site);
        if self.sites.len() >= MIN_SITES_TO_MERGE.max(2 * self.merged_sites) {
            self.merge_sites();
        }
    }

    pub fn absorb(&mut self, other: Counts) {
        if self.sites.is_empty() {
            (self.sites, self.merged_sites) = (other.sites, other.merged_sites);
        } else {
            other.sites.into_iter().for_each(|site| self.add_site(site));
        }
        for (number, count) in other.system_calls {
            add(self.system_calls.entry(number).or_default(), count);
        }
        for (routine, count) in other.rep_iterations {
            add(self.rep_iterations.entry(routine).or_default(), count);
        }
    }

    #[cold]
    fn merge_sites(&mut self) {
        let by_thread = !self.threads_merged;
        let key = |site: &SiteCount| (site.routine, site.address, by_thread.then_some(site.thread));
        // The stable sort is quick on the runs that are in order already.
        self.sites.sort_by_key(key);
        self.sites.dedup_by(|site, kept| {
            let is_same = key(site) == key(kept);
            add(&mut kept.count, if is_same { site.count } else { 0 });
            is_same
        });
        self.merged_sites = self.sites.len();
    }
}

/// Counts come from memory that the target can write to, so they may overflow.
#[inline]
pub fn add(total: &mut u64, count: u64) {
    *total = total.wrapping_add(count);
}
