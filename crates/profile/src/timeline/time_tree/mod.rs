//! Works out the breakdowns of a trace's slow calls.

mod activity;
mod tree;

use super::{Breakdown, Durations, Event, Events, Outlier, Timeline, Track, delays};
use crate::{Function, Id, Profile};
use std::ops::Range;
use tree::TimeTree;

/// How many of the longest delays are broken down.
const DELAYS: usize = 10;
/// A part is shown if it has at least one in so many of the delay, and of the whole call.
const SMALLEST_OF_DELAY: u64 = 20;
const SMALLEST_OF_CALL: u64 = 50;

/// A stretch of a track that is to be broken down.
struct Subject {
    times: Range<u64>,
    /// `None` for the trigger, which may be any function or a region.
    function: Option<Id<Function>>,
}

impl Timeline {
    /// The breakdown of the call or region that fired the trigger by taking too long.
    pub fn trigger_breakdown(&self) -> Option<&Breakdown> {
        let trigger = self.trigger.as_ref()?;
        let is_it = |it: &&Breakdown| {
            (Some(it.tid), Some(it.start), it.end) == (trigger.tid, trigger.start, trigger.time)
        };
        self.breakdowns.iter().find(is_it)
    }
}

impl Profile {
    /// The breakdown of `outlier`, if it has one.
    pub fn breakdown_of(&self, Outlier { thread, call, .. }: &Outlier) -> Option<&Breakdown> {
        let (tid, name) = (self.threads[*thread].tid, &self.functions[call.function].name);
        let is_it = |it: &&Breakdown| {
            (it.tid, it.start, it.end, it.function.as_ref()) == (tid, call.start, call.end, Some(name))
        };
        self.timeline.as_ref()?.breakdowns.iter().find(is_it)
    }

    /// Breaks down the trigger's call, and the longest delays by `durations`.
    pub(super) fn break_down(&self, durations: &[Option<Durations>]) -> Vec<Breakdown> {
        let Some(timeline) = &self.timeline else { return Vec::new() };
        let slow = delays(durations, DELAYS);
        let mut breakdowns = Vec::new();
        for track in &timeline.tracks {
            let tid = self.threads[track.thread].tid;
            let trigger = timeline.trigger.iter().filter(|it| it.tid == Some(tid) && it.duration.is_some());
            let trigger = trigger.filter_map(|it| Some(it.start?..it.time)).next();
            let trigger = trigger.filter(|times| track.start <= times.start && times.end <= track.end);
            let calls =
                slow.iter().filter(|it| it.thread == track.thread && it.excess() > 0).map(|it| it.call);
            let mut subjects: Vec<_> = calls
                .map(|call| Subject { times: call.start..call.end, function: Some(call.function) })
                .filter(|subject| Some(&subject.times) != trigger.as_ref())
                .collect();
            subjects.extend(trigger.map(|times| Subject { times, function: None }));
            subjects.sort_by_key(|subject| subject.times.start);
            let mut at_start = TrackCursor { events: track.events(), open: Vec::new() };
            let mut at_end = at_start.clone();
            for subject in subjects {
                // A slow call may be most of the track, so it is read again only for another that lies within it.
                if at_end.events.time() < subject.times.start {
                    at_start = at_end;
                }
                at_start.pass_events_before(subject.times.start);
                at_end = at_start.clone();
                breakdowns.push(self.breakdown(timeline, track, durations, &mut at_end, subject));
            }
        }
        breakdowns
    }

    fn breakdown(
        &self,
        timeline: &Timeline,
        track: &Track,
        durations: &[Option<Durations>],
        cursor: &mut TrackCursor<'_>,
        subject: Subject,
    ) -> Breakdown {
        let function = cursor.enter(&subject);
        let caller = cursor.open.iter().rev().nth(function.is_some().into()).copied();
        let arguments = function.and(cursor.events.values()).map(|values| values.to_string());
        let tree = TimeTree::walk(track, cursor, &subject.times, function);
        let median_of = |function: Id<Function>| Some(durations.get(function.index())?.as_ref()?.median);
        let (median, time) = (function.and_then(median_of), tree.time());
        let delay = median.filter(|&median| median < time).map_or(time, |median| time - median);
        let least = (delay / SMALLEST_OF_DELAY).max(time / SMALLEST_OF_CALL).max(1);
        let name = |function: Id<Function>| self.functions[function].name.clone();
        Breakdown {
            tid: self.threads[track.thread].tid,
            start: subject.times.start,
            end: subject.times.end,
            function: function.map(name),
            caller: caller.map(name),
            median,
            arguments,
            result: function.and(cursor.events.values()).map(|values| values.to_string()),
            parts: tree.parts(least, &timeline.labels, &|function| (name(function), median_of(function))),
        }
    }
}

/// A place in a track's events, with the calls that are open there.
#[derive(Clone)]
struct TrackCursor<'a> {
    events: Events<'a>,
    open: Vec<Id<Function>>,
}

impl TrackCursor<'_> {
    fn pass_events_before(&mut self, time: u64) {
        while self.next_before(time).is_some() {}
    }

    /// Moves past the event that opens `subject`, and gives its function, unless it is a region.
    fn enter(&mut self, subject: &Subject) -> Option<Id<Function>> {
        while let Some(event) = self.next_before(subject.times.start.saturating_add(1)) {
            if let Event::Enter { function, .. } = event
                && subject.function.is_none_or(|wanted| wanted == function)
            {
                return Some(function);
            }
        }
        None
    }

    #[inline(always)]
    fn next_before(&mut self, time: u64) -> Option<Event> {
        let event = self.events.next_before(time)?;
        match event {
            Event::Enter { function, .. } | Event::Inside(function) => self.open.push(function),
            Event::Leave => drop(self.open.pop()),
            Event::Gap => self.open.clear(),
        }
        Some(event)
    }
}
