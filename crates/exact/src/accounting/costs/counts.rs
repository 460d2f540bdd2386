//! What is counted beside the calling contexts: instructions by address, system calls and `rep` iterations.

use crate::code::RoutineId;
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use whycpu_profile::Site;

const MIN_SITES_TO_MERGE: usize = 64;

/// The counts of a thread, or of the run.
#[derive(Debug, Default)]
pub struct Counts {
    sites: FxHashMap<RoutineId, Sites>,
    /// Once set, threads are no longer told apart in the sites.
    pub threads_merged: bool,
    pub system_calls: FxHashMap<i64, u64>,
    pub rep_iterations: FxHashMap<RoutineId, u64>,
}

/// By link-time address. An instruction may have several.
#[derive(Debug)]
struct Sites {
    list: Vec<Site>,
    /// How many there were after the last merge.
    merged: usize,
}

impl Counts {
    pub fn add_sites(&mut self, routine: RoutineId, list: impl AsRef<[Site]> + Into<Vec<Site>>) {
        let sites = match self.sites.entry(routine) {
            Entry::Occupied(sites) => sites.into_mut(),
            Entry::Vacant(room) => {
                room.insert(Sites { merged: list.as_ref().len(), list: list.into() });
                return;
            }
        };
        sites.list.extend_from_slice(list.as_ref());
        if sites.list.len() > MIN_SITES_TO_MERGE.max(3 * sites.merged / 2) {
            if self.threads_merged {
                sites.list.iter_mut().for_each(|site| site.thread = None);
            }
            Site::merge(&mut sites.list);
            sites.merged = sites.list.len();
        }
    }

    pub fn take_sites(&mut self) -> impl Iterator<Item = (RoutineId, Vec<Site>)> + use<> {
        std::mem::take(&mut self.sites).into_iter().map(|(routine, sites)| (routine, sites.list))
    }

    pub fn absorb(&mut self, mut other: Counts) {
        other.take_sites().for_each(|(routine, list)| self.add_sites(routine, list));
        for (number, count) in other.system_calls {
            add(self.system_calls.entry(number).or_default(), count);
        }
        for (routine, count) in other.rep_iterations {
            add(self.rep_iterations.entry(routine).or_default(), count);
        }
    }
}

/// Counts come from memory that the target can write to, so they may overflow.
#[inline]
pub fn add(total: &mut u64, count: u64) {
    *total = total.wrapping_add(count);
}
