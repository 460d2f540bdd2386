//! The calls of a trace that took unusually long.

use super::{Call, Durations, SlowCall};
use crate::{Id, Thread};
use std::cmp::Reverse;

/// So many of the slowest calls are searched for those of each delay.
const CALLS_A_DELAY: usize = 64;

/// A slow call, with the median of its function.
#[derive(Clone, Copy, Debug)]
pub struct Outlier {
    /// The thread that made it.
    pub thread: Id<Thread>,
    /// The call.
    pub call: Call,
    /// The median time of its function's calls.
    pub median: u64,
}

impl Outlier {
    /// How much longer it took than the median.
    pub fn excess(&self) -> u64 {
        self.call.duration.saturating_sub(self.median)
    }

    fn holds(&self, inner: &Self) -> bool {
        self.thread == inner.thread && self.call.start <= inner.call.start && inner.call.end <= self.call.end
    }
}

/// The calls that exceed their function's median by most. A function that ran only once has nothing to exceed,
/// so those come last.
pub fn outliers(durations: &[Option<Durations>], limit: usize) -> Vec<Outlier> {
    let calls = durations.iter().flatten().flat_map(|of| {
        of.slowest.iter().map(|&SlowCall { thread, call }| Outlier { thread, call, median: of.median })
    });
    let mut calls: Vec<_> = calls.collect();
    calls.sort_by_key(|it| Reverse((it.excess(), it.call.duration)));
    calls.truncate(limit);
    calls
}

/// The `limit` longest delays. One delay makes every call around it slow, so each is the outermost of those.
pub fn delays(durations: &[Option<Durations>], limit: usize) -> Vec<Outlier> {
    let mut delays: Vec<Outlier> = Vec::new();
    for outlier in outliers(durations, limit.saturating_mul(CALLS_A_DELAY)) {
        if delays.iter().any(|delay| delay.holds(&outlier)) {
            continue;
        }
        // Calls come by their excess, so one around a delay has less than that, by the luck of its other work.
        let is_same_delay = |delay: &&mut Outlier| {
            outlier.holds(delay) && outlier.excess() >= delay.excess().div_ceil(2).max(1)
        };
        match delays.iter_mut().find(is_same_delay) {
            Some(delay) => *delay = outlier,
            None => delays.push(outlier),
        }
    }
    delays.truncate(limit);
    delays
}
