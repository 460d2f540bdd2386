//! Derives from a timeline what the views need of it: calling contexts, durations and the places of calls.

use super::{Event, Moment, Track, calls::UnpausedClock};
use crate::{CallTree, Context, Function, Id, Profile, Site};
use rustc_hash::FxHashSet;
use std::thread;

/// For fewer bytes of events, a second thread costs more than it saves.
const WORTH_A_THREAD: usize = 200_000;

impl Profile {
    /// Replaces the calling contexts and the durations by those of the timeline. A context costs the time spent
    /// in the function itself, system calls and time off the CPU included, whycpu's pauses and gaps left out.
    ///
    /// Each function's entry and each place of a call become a site, so that they can be given source lines.
    pub fn derive_contexts_from_timeline(&mut self) {
        let mut derived = Derived::default();
        let tally = || self.tally_durations();
        let durations = thread::scope(|scope| {
            let is_long = self.tracks().map(Track::packed_len).sum::<usize>() > WORTH_A_THREAD;
            let tallier = is_long.then(|| thread::Builder::new().spawn_scoped(scope, tally).ok()).flatten();
            for track in self.tracks() {
                let mut clock = UnpausedClock::new(track);
                derived.add(track, |at| clock.at(at.time));
            }
            tallier.and_then(|tallier| tallier.join().ok()).unwrap_or_else(tally)
        });
        derived.tree.store(self);
        if let Some(timeline) = &mut self.timeline {
            timeline.durations = durations;
            timeline.durations.resize_with(self.functions.len(), Default::default);
        }
        let entries: Vec<_> = self.contexts.iter().map(|context| (context.function, 0)).collect();
        derived.places.extend(entries);
        self.add_sites(derived.places);
    }

    /// Replaces the calling contexts alone. Each costs the instructions between the events.
    pub(crate) fn derive_instruction_contexts(&mut self) {
        let mut derived = Derived::default();
        self.tracks().for_each(|track| derived.add(track, |at| at.instructions));
        derived.tree.store(self);
    }

    /// The tracks of the timeline, if there is one.
    pub fn tracks(&self) -> impl Iterator<Item = &Track> {
        self.timeline.iter().flat_map(|timeline| &timeline.tracks)
    }

    fn add_sites(&mut self, places: FxHashSet<Place>) {
        for (function, offset) in places {
            let function = &mut self.functions[function];
            let address = function.address.and_then(|entry| entry.checked_add(offset.into()));
            function.sites.extend(address.map(|address| Site {
                address,
                cost: 0,
                thread: None,
                location: None,
            }));
        }
        self.functions.iter_mut().for_each(Function::merge_sites);
    }
}

/// A function, and an offset in it.
type Place = (Id<Function>, u32);

#[derive(Default)]
struct Derived {
    tree: CallTree,
    /// Where calls were made.
    places: FxHashSet<Place>,
    /// For each context, the caller and the site of its latest call. Most calls repeat those, and need no hashing.
    latest_calls: Vec<Option<(Id<Context>, u32)>>,
}

impl Derived {
    fn add(&mut self, track: &Track, mut meter: impl FnMut(Moment) -> u64) {
        let Self { tree, places, latest_calls } = self;
        let mut stack = Vec::new();
        let mut charged_until = 0;
        for (at, event) in track.events() {
            let now = meter(at);
            let caller = stack.last().copied();
            if let Some(running) = caller
                && event != Event::Gap
            {
                tree.charge(running, now - charged_until);
            }
            charged_until = now;
            match event {
                Event::Enter { function, site, .. } => {
                    let callee = tree.enter(track.thread, caller, function, 1);
                    let call = caller.zip(site);
                    latest_calls.resize(tree.contexts().len(), None);
                    if std::mem::replace(&mut latest_calls[callee.index()], call) != call {
                        places.extend(call.map(|(caller, site)| (tree.contexts()[caller].function, site)));
                    }
                    stack.push(callee);
                }
                Event::Inside(function) => stack.push(tree.enter(track.thread, caller, function, 0)),
                Event::Leave if tree.is_crowded() => {
                    stack.pop();
                    let moved = tree.fold(stack.iter().copied());
                    stack.iter_mut().for_each(|context| *context = moved[context.index()]);
                    latest_calls.clear();
                }
                Event::Leave => _ = stack.pop(),
                Event::Gap => stack.clear(),
            }
        }
        if let Some(&running) = stack.last() {
            tree.charge(running, meter(track.end.into()).saturating_sub(charged_until));
        }
    }
}
