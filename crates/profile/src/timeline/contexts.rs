//! Derives the calling contexts from a timeline.

use super::{Event, Moment, Track, calls::UnpausedClock};
use crate::{CallTree, Profile};

impl Profile {
    /// Replaces the calling contexts by those of the timeline. Each costs the time spent in the function
    /// itself, system calls and time off the CPU included, whycpu's pauses and gaps left out.
    pub fn derive_contexts_from_timeline(&mut self) {
        let mut tree = CallTree::default();
        for track in self.timeline.iter().flat_map(|timeline| &timeline.tracks) {
            let mut clock = UnpausedClock::new(track);
            add_track(&mut tree, track, |at| clock.at(at.time));
        }
        tree.store(self);
    }

    /// The same, but each costs the instructions between the events.
    pub(crate) fn derive_instruction_contexts(&mut self) {
        let mut tree = CallTree::default();
        for track in self.timeline.iter().flat_map(|timeline| &timeline.tracks) {
            add_track(&mut tree, track, |at| at.instructions);
        }
        tree.store(self);
    }
}

fn add_track(tree: &mut CallTree, track: &Track, mut meter: impl FnMut(Moment) -> u64) {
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
            Event::Enter { function, .. } => stack.push(tree.enter(track.thread, caller, function, 1)),
            Event::Inside(function) => stack.push(tree.enter(track.thread, caller, function, 0)),
            Event::Leave => drop(stack.pop()),
            Event::Gap => stack.clear(),
        }
    }
    if let Some(&running) = stack.last() {
        tree.charge(running, meter(track.end.into()).saturating_sub(charged_until));
    }
}
