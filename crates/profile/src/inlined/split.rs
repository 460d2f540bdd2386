//! Gives inlined functions rows, sites and contexts of their own, so that every view shows them as it does any function.

use super::spread::Spread;
use crate::{
    CallPath, CallSite, Costs, Function, Id, Kind, Location, Module, Position, Profile, StackFrame, Stacks,
    Thread, original_name,
};
use rustc_hash::FxHashMap;

const ESTIMATED: &str = "Inlined functions are counted over all callers together, so how they divide among the callers \
                         of the function that holds them is an estimate, as is the division of what they call.";

/// Finds the frames that an instruction stands for: its function, and the chosen functions that are inlined there.
struct Inliner {
    /// For each location, whether it lies directly in a chosen function.
    is_chosen: Vec<bool>,
    /// For each location, whether it lies in one at any depth.
    is_within: Vec<bool>,
    rows: FxHashMap<(Id<Module>, String), Id<Function>>,
    /// The same rows by location, which spares hashing names.
    rows_at: FxHashMap<(Id<Module>, Id<Location>), Id<Function>>,
}

impl Inliner {
    /// The frames of `frame`, outermost first. Each but the last has the location where the next is inlined.
    fn frames(&mut self, profile: &mut Profile, frame: StackFrame) -> Vec<StackFrame> {
        let (mut frames, mut location, mut level) = (Vec::new(), frame.location, frame.location);
        // Where the function was split off earlier, the chain goes on into the functions that held it.
        for _ in 1..profile.chain_in(&profile.functions[frame.function], frame.location).count() {
            let Some(id) = level.filter(|id| self.is_within[id.index()]) else { break };
            level = profile.locations[id].inlined.as_ref().map(|inlined| inlined.call);
            if let Some(function) = self.row(profile, frame.function, id) {
                frames.push(StackFrame { function, location, ..frame });
                location = level;
            }
        }
        frames.push(StackFrame { location, ..frame });
        frames.reverse();
        frames
    }

    /// The row of the function that `location` lies directly in, if that is chosen and inlined into `host`.
    fn row(
        &mut self,
        profile: &mut Profile,
        host: Id<Function>,
        location: Id<Location>,
    ) -> Option<Id<Function>> {
        let name =
            &profile.locations[location].inlined.as_ref().filter(|_| self.is_chosen[location.index()])?.name;
        let Function { module, name: host, .. } = &profile.functions[host];
        // A function that is inlined into itself, or into a part that was split off it, stays one function.
        let module = Some(*module).filter(|_| original_name(host) != name)?;
        Some(*self.rows_at.entry((module, location)).or_insert_with(|| {
            *self.rows.entry((module, name.clone())).or_insert_with(|| {
                profile
                    .functions
                    .add(Function { is_inlined: true, ..Function::new(name.clone(), module, None) })
            })
        }))
    }
}

/// The calls into inlined functions, by caller, place, callee and thread.
type InlinedCalls = FxHashMap<
    (Id<Function>, Option<Id<Location>>, Id<Function>, Option<Id<Thread>>),
    (Option<Position>, Costs),
>;

impl Profile {
    /// Takes the inlined functions whose names are `chosen` out of the functions that hold them. Each gets a row for
    /// each module, and stands between its callers and its callees in the contexts. The ids of other functions stay.
    ///
    /// Nothing changes in a trace, which has no costs by address, nor unless [`Self::knows_call_sites`].
    pub fn split_inlined(&mut self, chosen: impl Fn(&str) -> bool) {
        if self.run.kind == Kind::Trace || !self.knows_call_sites() {
            return;
        }
        let is_chosen = |location: &Location| location.inlined.as_ref().is_some_and(|it| chosen(&it.name));
        let earlier = self.functions.rows().filter(|(_, function)| function.is_inlined);
        let mut inliner = Inliner {
            is_chosen: self.locations.iter().map(is_chosen).collect(),
            is_within: self.locations_within(is_chosen),
            rows: earlier.map(|(id, function)| ((function.module, function.name.clone()), id)).collect(),
            rows_at: FxHashMap::default(),
        };
        if !inliner.is_chosen.contains(&true) {
            return;
        }
        if self.has_stacks() {
            self.split_stacks(&mut inliner);
        } else if self.split_sites(&mut inliner).over_contexts(self)
            && !self.caveats.iter().any(|it| it == ESTIMATED)
        {
            self.caveats.push(ESTIMATED.into());
        }
    }

    fn split_stacks(&mut self, inliner: &mut Inliner) {
        let (old, mut samples) = self.take_samples();
        let (mut stacks, mut moved) = (Stacks::default(), Vec::with_capacity(old.len()));
        let mut split = |profile: &mut Self, moved: &[_], CallPath { parent, step }| {
            let parent = parent.and_then(|parent: Id<_>| moved[parent.index()]);
            stacks.extend(parent, inliner.frames(profile, step))
        };
        for &stack in old.iter() {
            moved.push(split(self, &moved, stack));
        }
        let leaves: Vec<_> = samples.iter().map(|sample| split(self, &moved, sample.stack)).collect();
        for (sample, leaf) in samples.iter_mut().zip(leaves) {
            sample.stack = leaf.map_or(sample.stack, |leaf| stacks.rows[leaf]);
        }
        self.derive_from_samples(&stacks.rows, samples);
    }

    /// Moves each site and call site to the innermost chosen function that it lies in, and tells what went where.
    fn split_sites(&mut self, inliner: &mut Inliner) -> Spread {
        let (mut spread, mut calls) = (Spread::default(), InlinedCalls::default());
        for host in (0..self.functions.len()).map(Id::new) {
            if !self.functions[host].locations().any(|location| inliner.is_within[location.index()]) {
                continue;
            }
            let Function { sites, call_sites, .. } = &mut self.functions[host];
            let (sites, call_sites) = (std::mem::take(sites), std::mem::take(call_sites));
            let mut place = |profile: &mut Self, position, location, thread, costs: &Costs| {
                let frames = inliner.frames(profile, StackFrame { function: host, position, location });
                for pair in frames.windows(2) {
                    let key = (pair[0].function, pair[0].location, pair[1].function, thread);
                    calls.entry(key).or_insert((position, Costs::default())).1 += costs;
                }
                frames
            };
            for site in sites {
                let frames = place(self, Some(site.position), site.location, site.thread, &site.costs);
                spread.add_site(&frames, &site);
                self.functions[frames.last().map_or(host, |frame| frame.function)].sites.push(site);
            }
            for site in call_sites {
                let frames = place(self, site.position, site.location, site.thread, &site.inclusive);
                spread.add_call_site(&frames, &site);
                self.functions[frames.last().map_or(host, |frame| frame.function)].call_sites.push(site);
            }
        }
        for ((caller, location, callee, thread), (position, inclusive)) in calls {
            self.functions[caller].call_sites.push(CallSite {
                position,
                callee,
                calls: 0,
                inclusive,
                thread,
                location,
            });
        }
        self.functions.iter_mut().for_each(Function::merge_sites);
        spread
    }
}
