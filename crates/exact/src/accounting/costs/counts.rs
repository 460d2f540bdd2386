//! What is counted beside the calling contexts: costs by address and by call site, system calls
//! by number, and `rep` iterations.

use super::{Amounts, add};
use crate::code::{BranchAddress, RoutineId};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use whycpu_profile::{Id, Site, Thread};

const MIN_SITES_TO_MERGE: usize = 64;

/// The counts of a thread, or of the run.
#[derive(Debug, Default)]
pub struct Counts {
    sites: FxHashMap<RoutineId, Sites>,
    call_sites: Vec<CallSiteTotal>,
    /// How many of those there were after the last merge.
    merged_call_sites: usize,
    /// Once set, threads are no longer told apart in the sites.
    pub threads_merged: bool,
    pub system_calls: FxHashMap<i64, u64>,
    pub rep_iterations: FxHashMap<RoutineId, u64>,
}

/// The sites of one routine. Until they are merged, an instruction may have several.
#[derive(Debug)]
struct Sites {
    list: Vec<Site>,
    /// How many there were after the last merge.
    merged: usize,
}

/// The calls from one instruction to one callee.
#[derive(Debug)]
pub struct CallSiteTotal {
    pub caller: RoutineId,
    pub from: BranchAddress,
    pub callee: RoutineId,
    pub thread: Option<Id<Thread>>,
    pub calls: u64,
    /// The sum of each call's inclusive costs, in which recursion counts once for each level.
    pub gross: Amounts,
}

impl Counts {
    pub fn add_call_sites(&mut self, mut more: Vec<CallSiteTotal>) {
        if self.call_sites.is_empty() {
            (self.merged_call_sites, self.call_sites) = (more.len(), more);
            return;
        }
        self.call_sites.append(&mut more);
        if self.call_sites.len() > MIN_SITES_TO_MERGE.max(2 * self.merged_call_sites) {
            if self.threads_merged {
                self.call_sites.iter_mut().for_each(|site| site.thread = None);
            }
            let key = |site: &CallSiteTotal| (site.caller, site.from, site.callee, site.thread);
            self.call_sites.sort_unstable_by_key(key);
            self.call_sites.dedup_by(|site, kept| {
                let is_same = key(site) == key(kept);
                if is_same {
                    add(&mut kept.calls, site.calls);
                    kept.gross += &site.gross;
                }
                is_same
            });
            self.merged_call_sites = self.call_sites.len();
        }
    }

    pub fn take_call_sites(&mut self) -> Vec<CallSiteTotal> {
        std::mem::take(&mut self.call_sites)
    }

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

    /// Puts all down to `thread`.
    pub fn move_to(&mut self, thread: Id<Thread>) {
        self.sites.values_mut().flat_map(|sites| &mut sites.list).for_each(|site| site.thread = Some(thread));
        self.call_sites.iter_mut().for_each(|site| site.thread = Some(thread));
    }

    pub fn take_sites(&mut self) -> impl Iterator<Item = (RoutineId, Vec<Site>)> + use<> {
        std::mem::take(&mut self.sites).into_iter().map(|(routine, sites)| (routine, sites.list))
    }

    pub fn absorb(&mut self, mut other: Counts) {
        other.take_sites().for_each(|(routine, list)| self.add_sites(routine, list));
        self.add_call_sites(other.call_sites);
        for (number, count) in other.system_calls {
            add(self.system_calls.entry(number).or_default(), count);
        }
        for (routine, count) in other.rep_iterations {
            add(self.rep_iterations.entry(routine).or_default(), count);
        }
    }
}
