//! The call timeline, as rows of bars that do not overlap: one row for each depth of each thread.

use super::columns::{Column, Columns, Numbers};
use crate::spans;
use crate::term::neutralise;
use serde::Serialize;
use std::borrow::Cow;
use whycpu_profile::{Clock, Kind, Profile, SpanKind, Timeline, Track};

/// A browser needs 20 bytes for each call. Past this many, the shortest are left out.
const MOST_CALLS: u64 = 10_000_000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Calls<'a> {
    clock: Clock,
    extent: (u64, u64),
    labels: Vec<Cow<'a, str>>,
    /// Shorter calls are left out.
    shortest: u64,
    /// Whether the profile's costs are the times of these calls, so that a span's costs follow from them.
    gives_costs: bool,
    trigger: Option<u64>,
    tracks: Vec<Rows>,
}

#[derive(Serialize)]
struct Rows {
    thread: usize,
    spans: Vec<(SpanKind, [Column; 3])>,
    calls: Vec<[Column; 3]>,
}

/// For each bar: the gap before it, its length, and its function or label.
#[derive(Clone, Default)]
struct Row {
    lists: [Numbers; 3],
    end: u64,
}

impl Row {
    #[inline]
    fn push(&mut self, start: u64, end: u64, item: u64) {
        let start = start.max(self.end);
        let end = end.max(start);
        self.lists
            .iter_mut()
            .zip([start - self.end, end - start, item])
            .for_each(|(list, number)| list.push(number));
        self.end = end;
    }

    fn store(&self, columns: &mut Columns) -> [Column; 3] {
        self.lists.each_ref().map(|list| columns.store(list))
    }
}

impl<'a> Calls<'a> {
    pub fn of(profile: &Profile, timeline: &'a Timeline, columns: &mut Columns) -> Self {
        let shortest = shortest_kept(timeline, MOST_CALLS);
        Self {
            clock: timeline.clock,
            extent: timeline.extent().unwrap_or_default(),
            labels: timeline.labels.iter().map(|label| neutralise(label)).collect(),
            shortest,
            gives_costs: profile.run.kind == Kind::Trace && shortest == 0,
            trigger: timeline.trigger.as_ref().map(|trigger| trigger.time),
            tracks: timeline.tracks.iter().map(|track| rows(track, shortest, columns)).collect(),
        }
    }
}

fn rows(track: &Track, shortest: u64, columns: &mut Columns) -> Rows {
    let mut calls: Vec<Row> = Vec::new();
    for call in track.calls().filter(|call| call.end - call.start >= shortest) {
        let depth = call.depth as usize;
        if depth >= calls.len() {
            calls.resize(depth + 1, Row::default());
        }
        // The low bits tell whether its entry and its end went unseen.
        let item =
            (call.function.index() as u64) << 2 | u64::from(!call.left) << 1 | u64::from(!call.entered);
        calls[depth].push(call.start, call.end, item);
    }
    let spans = spans::rows(track).into_iter().map(|(_, spans)| {
        let mut row = Row::default();
        spans.iter().for_each(|span| row.push(span.start, span.end, span.label.index() as u64));
        (spans[0].kind, row.store(columns))
    });
    Rows {
        thread: track.thread.index(),
        spans: spans.collect(),
        calls: calls.iter().map(|row| row.store(columns)).collect(),
    }
}

/// The least length, 0 or a power of two, that at most `limit` calls reach.
fn shortest_kept(timeline: &Timeline, limit: u64) -> u64 {
    // A call takes three bytes or more.
    if timeline.tracks.iter().map(|track| track.packed_len() as u64).sum::<u64>() <= limit * 2 {
        return 0;
    }
    let mut by_bits = [0; u64::BITS as usize + 1];
    for call in timeline.tracks.iter().flat_map(Track::calls) {
        by_bits[(u64::BITS - (call.end - call.start).leading_zeros()) as usize] += 1;
    }
    let bits = (0..by_bits.len()).find(|&bits| by_bits[bits..].iter().sum::<u64>() <= limit);
    bits.map_or(u64::MAX, |bits| ((1u128 << bits) / 2) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use whycpu_profile::{Event, Id, TrackBuilder};

    #[test]
    fn past_the_limit_the_shortest_calls_are_left_out() {
        let mut track = TrackBuilder::new(Id::new(0), false);
        for length in 1..=100 {
            track.push(length * 1000, Event::Enter { function: Id::new(0), site: None, tail: false });
            track.push(length * 1000 + length, Event::Leave);
        }
        let timeline = Timeline { tracks: vec![track.finish(0)], ..Timeline::default() };
        assert_eq!([100, 99, 40, 10].map(|limit| shortest_kept(&timeline, limit)), [0, 2, 64, 128]);
    }
}
