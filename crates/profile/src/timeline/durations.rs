//! How long the calls of each function took.

use super::{Call, Track};
use crate::{Id, Thread};
use serde::{Deserialize, Serialize};

/// Durations below this are tallied, not listed: most calls are that short, and memory stays small.
const TALLIED: usize = 1024;
/// A function gets a tally only once it has this many calls listed, which take as much room.
const WORTH_A_TALLY: usize = 1024;
/// How many of each function's slowest calls are kept.
const SLOWEST_KEPT: usize = 3;

/// One of a function's slowest calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SlowCall {
    /// The thread that made it.
    pub thread: Id<Thread>,
    /// The call.
    pub call: Call,
}

/// The durations of one function's whole calls, less whycpu's pauses. Percentiles are by nearest rank.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Durations {
    /// The calls whose two ends were seen; at least one.
    pub whole_calls: u64,
    /// The median.
    pub median: u64,
    /// The 99th percentile.
    pub p99: u64,
    /// The longest.
    pub longest: u64,
    /// The slowest few calls, slowest first.
    pub slowest: Vec<SlowCall>,
}

#[derive(Clone, Default)]
struct Tally {
    short: Vec<u64>,
    long: Vec<u64>,
    slowest: Vec<SlowCall>,
    /// What a call must reach to join `slowest`.
    slow: u64,
}

impl Tally {
    #[inline(always)]
    fn add(&mut self, thread: Id<Thread>, call: Call) {
        match self.short.get_mut(call.duration as usize) {
            Some(calls) => *calls += 1,
            None => self.list(call.duration),
        }
        if call.duration >= self.slow {
            let place = self.slowest.partition_point(|slow| slow.call.duration >= call.duration);
            self.slowest.insert(place, SlowCall { thread, call });
            self.slowest.truncate(SLOWEST_KEPT);
            self.slow =
                self.slowest.get(SLOWEST_KEPT - 1).map_or(0, |last| last.call.duration.saturating_add(1));
        }
    }

    #[inline]
    fn list(&mut self, duration: u64) {
        self.long.push(duration);
        if self.long.len() == WORTH_A_TALLY && self.short.is_empty() {
            self.short = vec![0; TALLIED];
            self.long
                .retain(|&duration| self.short.get_mut(duration as usize).map(|calls| *calls += 1).is_none());
        }
    }

    /// The duration that has `rank` shorter ones before it.
    fn ranked(&mut self, mut rank: u64) -> u64 {
        for (duration, &calls) in self.short.iter().enumerate() {
            match rank.checked_sub(calls) {
                Some(rest) => rank = rest,
                None => return duration as u64,
            }
        }
        *self.long.select_nth_unstable(rank as usize).1
    }

    fn finish(mut self) -> Option<Durations> {
        let longest = self.slowest.first()?.call.duration;
        let whole_calls = self.short.iter().sum::<u64>() + self.long.len() as u64;
        let [median, p99] = [50, 99].map(|percent| self.ranked((whole_calls * percent).div_ceil(100) - 1));
        Some(Durations { whole_calls, median, p99, longest, slowest: self.slowest })
    }
}

/// The durations of the calls in `tracks`, for each of so many `functions`.
pub(super) fn tally<'a>(tracks: impl Iterator<Item = &'a Track>, functions: usize) -> Vec<Option<Durations>> {
    let mut tallies = vec![Tally::default(); functions];
    for track in tracks {
        let whole = track.calls().filter(Call::is_whole);
        whole.for_each(|call| tallies[call.function.index()].add(track.thread, call));
    }
    tallies.into_iter().map(Tally::finish).collect()
}
