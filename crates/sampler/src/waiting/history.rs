//! The waits of one thread or goroutine, pieced together from looks at it.
//!
//! Between two looks that differ, the change is taken to lie halfway. So no wait is favoured, however the time
//! between looks varies.

use super::reason::Reason;
use super::stack::WaitStack;
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

/// A wait that lasts this long without a break is more than the usual delay of a call.
pub const LONG_WAIT_NS: u64 = 40_000_000;

/// One wait, during which the waiter never ran.
#[derive(Clone)]
pub struct Wait {
    /// The time that it stands for.
    pub time: Range<u64>,
    /// From the first look that found it to the last. It is certain to have lasted so long.
    pub seen: Range<u64>,
    pub stack: Rc<WaitStack>,
    pub reason: Reason,
}

impl Wait {
    pub fn is_long(&self) -> bool {
        self.seen.end - self.seen.start >= LONG_WAIT_NS
    }
}

/// The waits of one thread or goroutine.
#[derive(Default)]
pub struct WaitHistory {
    waits: VecDeque<Wait>,
    /// Whether the last look found the last wait.
    is_waiting: bool,
    looked_ns: Option<u64>,
    /// When it was first known to exist.
    since_ns: u64,
    /// When a look last found something new.
    changed_ns: u64,
}

impl WaitHistory {
    pub fn starting_at(since_ns: u64) -> Self {
        Self { since_ns, changed_ns: since_ns, ..Self::default() }
    }

    /// For how long the looks have found the same.
    pub fn steady_ns(&self) -> u64 {
        self.looked_ns.map_or(0, |looked| looked.saturating_sub(self.changed_ns))
    }

    /// When the last look was.
    pub fn looked_ns(&self) -> Option<u64> {
        self.looked_ns
    }

    /// The wait that the last look found.
    pub fn current(&self) -> Option<&Wait> {
        self.waits.back().filter(|_| self.is_waiting)
    }

    /// Notes that the current wait has gone on until `now`.
    pub fn prolong(&mut self, now: u64) {
        self.looked_ns = Some(now);
        if let Some(wait) = self.waits.back_mut().filter(|_| self.is_waiting) {
            (wait.time.end, wait.seen.end) = (now, now);
        }
    }

    /// Replaces the reason of the current wait with one that tells more.
    pub fn explain(&mut self, reason: Reason) {
        self.waits.back_mut().into_iter().for_each(|wait| wait.reason = reason.clone());
    }

    /// Notes what a look has found `now`: a new wait, or that there is none.
    pub fn record(&mut self, now: u64, found: Option<(Rc<WaitStack>, Reason)>) {
        let change_ns = self.looked_ns.map_or(self.since_ns, |looked| looked.midpoint(now)).min(now);
        if let Some(wait) = self.waits.back_mut().filter(|_| self.is_waiting) {
            wait.time.end = change_ns.max(wait.time.start);
        }
        if self.is_waiting || found.is_some() {
            self.changed_ns = now;
        }
        (self.is_waiting, self.looked_ns) = (found.is_some(), Some(now));
        // Most threads of a large pool have one wait throughout.
        self.waits.reserve_exact(usize::from(self.waits.capacity() == 0 && found.is_some()));
        self.waits.extend(found.map(|(stack, reason)| Wait {
            time: change_ns..now,
            seen: now..now,
            stack,
            reason,
        }));
    }

    /// The waits during `time`, each with its part of that. The current one is taken to go on.
    pub fn during(&self, time: &Range<u64>) -> impl DoubleEndedIterator<Item = (&Wait, Range<u64>)> {
        self.waits.iter().enumerate().filter_map(move |(index, wait)| {
            let goes_on = self.is_waiting && index + 1 == self.waits.len();
            let part =
                wait.time.start.max(time.start)..if goes_on { time.end } else { wait.time.end.min(time.end) };
            (!part.is_empty()).then_some((wait, part))
        })
    }

    /// Drops the waits that ended before `time_ns`, and tells whether any is left.
    pub fn forget(&mut self, time_ns: u64) -> bool {
        while self.waits.len() > usize::from(self.is_waiting) && self.waits[0].time.end < time_ns {
            self.waits.pop_front();
        }
        !self.waits.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_lies_halfway_between_two_looks_and_the_last_wait_goes_on() {
        let wait = |reason| Some((Rc::<WaitStack>::default(), reason));
        let mut history = WaitHistory::starting_at(0);
        history.record(10, wait(Reason::Sleep));
        history.prolong(20);
        history.record(40, None);
        history.record(50, wait(Reason::Work));
        let parts =
            |history: &WaitHistory, time| history.during(&time).map(|(_, part)| part).collect::<Vec<_>>();
        assert_eq!(parts(&history, 0..100), [0..30, 45..100]);
        assert_eq!(parts(&history, 25..48), [25..30, 45..48]);
        assert!(history.forget(90));
        assert_eq!(parts(&history, 0..100).first(), Some(&(45..100)));
    }
}
