//! Adds up the costs of call sites, from calls and returns in order or from a walk down a tree.

use crate::{CallSite, Costs, Function, Id, Position, Profile, Thread};
use rustc_hash::FxHashMap;

/// The call sites of one stack of calls, under construction.
#[derive(Debug, Default)]
pub struct CallSites {
    /// The thread that sites are noted for from now on. It may change whenever no call is open.
    pub thread: Option<Id<Thread>>,
    rows: Vec<(Id<Function>, CallSite)>,
    index: FxHashMap<Key, u32>,
    stack: Vec<Activation>,
    /// By function.
    callees: Vec<Callee>,
}

/// The caller, the position, the callee and the thread.
type Key = (Id<Function>, Option<Position>, Id<Function>, Option<Id<Thread>>);

/// A call that has not returned.
#[derive(Debug)]
struct Activation {
    function: Id<Function>,
    /// The row of the site that made it. A root has none.
    site: Option<u32>,
    /// The depth of the nearest caller that runs the same function.
    outer: Option<u32>,
}

#[derive(Clone, Debug, Default)]
struct Callee {
    /// The depth of its innermost activation.
    innermost: Option<u32>,
    /// The row of the site that called it last. Most calls repeat that, and need no hashing.
    latest_site: u32,
}

impl CallSites {
    /// Notes `calls` of `function` by the innermost open function, from `position` in that.
    #[inline]
    pub fn enter(&mut self, position: Option<Position>, function: Id<Function>, calls: u64) {
        if self.callees.len() <= function.index() {
            self.callees.resize(function.index() + 1, Callee::default());
        }
        let caller = self.stack.last().map(|caller| caller.function);
        let site = caller.map(|caller| self.row((caller, position, function, self.thread)));
        if let Some(site) = site {
            let count = &mut self.rows[site as usize].1.calls;
            *count = count.wrapping_add(calls);
        }
        let outer = self.callees[function.index()].innermost.replace(self.stack.len() as u32);
        self.stack.push(Activation { function, site, outer });
    }

    /// Closes the innermost open call, which cost `inclusive` with all its callees.
    #[inline]
    pub fn leave(&mut self, inclusive: &Costs) {
        let Some(&Activation { function, site, outer }) = self.stack.last() else { return };
        if let Some(site) = site {
            self.rows[site as usize].1.inclusive += inclusive;
        }
        // The call that an outer activation of this function is in will count this cost again.
        if let Some(again) = outer.and_then(|outer| self.stack[outer as usize + 1].site) {
            self.rows[again as usize].1.inclusive -= inclusive;
        }
        self.callees[function.index()].innermost = outer;
        self.stack.pop();
    }

    /// Takes out the sites so far, each with its caller. Every call must have been left.
    pub fn drain_rows(&mut self) -> impl Iterator<Item = (Id<Function>, CallSite)> {
        self.index.clear();
        self.rows.drain(..)
    }

    /// Each site with its caller. Every call must have been left.
    pub fn into_rows(self) -> Vec<(Id<Function>, CallSite)> {
        self.rows
    }

    /// Adds each site to its caller in `profile`. Every call must have been left.
    pub fn store(self, profile: &mut Profile) {
        self.rows.into_iter().for_each(|(caller, site)| profile.functions[caller].call_sites.push(site));
    }

    #[inline]
    fn row(&mut self, key @ (_, _, callee, _): Key) -> u32 {
        let latest = self.callees[callee.index()].latest_site;
        let is_it = |(of, site): &(_, CallSite)| (*of, site.position, site.callee, site.thread) == key;
        if self.rows.get(latest as usize).is_some_and(is_it) {
            return latest;
        }
        let row = self.index.get(&key).copied().unwrap_or_else(|| self.add_row(key));
        self.callees[callee.index()].latest_site = row;
        row
    }

    #[cold]
    fn add_row(&mut self, key @ (caller, position, callee, thread): Key) -> u32 {
        let (row, inclusive) = (self.rows.len() as u32, Costs::default());
        self.rows.push((caller, CallSite { position, callee, calls: 0, inclusive, thread, location: None }));
        self.index.insert(key, row);
        row
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_an_inner_call_of_the_caller_spends_belongs_to_its_own_sites() {
        let (mut sites, [walk, visit, leaf]) = (CallSites::default(), [0, 1, 2].map(Id::new));
        let line = |line| Some(Position::on_line(line));
        // Each activation spends 1 itself.
        sites.enter(None, walk, 1);
        sites.enter(line(1), visit, 1);
        sites.enter(line(7), walk, 1);
        sites.enter(line(2), leaf, 1);
        [1, 2, 3].into_iter().for_each(|cost| sites.leave(&cost.into()));
        sites.enter(line(3), walk, 1);
        [1, 5].into_iter().for_each(|cost| sites.leave(&cost.into()));
        let rows =
            sites.into_rows().into_iter().map(|(_, site)| (site.position, site.inclusive.default_cost()));
        assert_eq!(rows.collect::<Vec<_>>(), [(line(1), 1), (line(7), 2), (line(2), 1), (line(3), 0)]);
    }
}
