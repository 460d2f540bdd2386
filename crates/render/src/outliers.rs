//! The calls of a trace that took unusually long.

use crate::rank::largest;
use whycpu_profile::{Call, Durations, Id, SlowCall, Thread};

/// So many of the slowest calls are searched for those of each delay.
const CALLS_A_DELAY: usize = 16;

/// A slow call, with the median of its function.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Outlier {
    pub thread: Id<Thread>,
    pub call: Call,
    pub median: u64,
}

impl Outlier {
    fn excess(&self) -> u64 {
        self.call.duration.saturating_sub(self.median)
    }

    /// Whether `inner` lies inside this call, and accounts for at least half of its excess.
    fn is_explained_by(&self, inner: &Self) -> bool {
        let is_inside = self.call.start <= inner.call.start && inner.call.end <= self.call.end;
        self.thread == inner.thread && is_inside && inner.excess() >= self.excess().div_ceil(2).max(1)
    }
}

/// The calls that exceed their function's median by most. A function that ran only once has nothing to exceed,
/// so those come last.
pub(crate) fn outliers(durations: &[Option<Durations>], limit: usize) -> Vec<Outlier> {
    let calls = durations.iter().flatten().flat_map(|of| {
        of.slowest.iter().map(|&SlowCall { thread, call }| Outlier { thread, call, median: of.median })
    });
    largest(calls, limit, |outlier| (outlier.excess(), outlier.call.duration))
}

/// The `limit` longest delays. One delay makes every call around it slow, so each is a chain of calls, the
/// outermost first.
pub(crate) fn delays(durations: &[Option<Durations>], limit: usize) -> Vec<Vec<Outlier>> {
    let mut delays: Vec<Vec<Outlier>> = Vec::new();
    for outlier in outliers(durations, limit.saturating_mul(CALLS_A_DELAY)) {
        let is_linked = |other: &Outlier| other.is_explained_by(&outlier) || outlier.is_explained_by(other);
        match delays.iter_mut().find(|chain| chain.iter().all(is_linked)) {
            Some(chain) => chain.push(outlier),
            None => delays.push(vec![outlier]),
        }
    }
    delays.truncate(limit);
    delays.iter_mut().for_each(|chain| chain.sort_by_key(|outlier| outlier.call.depth));
    delays
}
