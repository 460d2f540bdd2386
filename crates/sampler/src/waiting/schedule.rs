//! When to look at which waiter, within a budget of CPU time.
//!
//! A waiter that keeps changing gets a look every few milliseconds, at random so as not to fall in step with its own
//! timers. The longer it stays as it is, the more seldom it gets one, and then only with the steps of the session.

use crate::keys::{ProcessKey, ThreadKey};
use rustc_hash::FxBuildHasher;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::BuildHasher;

/// The time between two looks is this part of the time for which nothing has changed.
const STEADY_DIVISOR: u64 = 16;
/// A look that is due no sooner than this needs no timer of its own.
const SLOW_NS: u64 = 50_000_000;

/// What a look is at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Thread(ThreadKey),
    /// All goroutines of a process.
    Goroutines(ProcessKey),
}

/// How eagerly to look.
#[derive(Clone, Copy)]
pub struct Pace {
    pub shortest_interval_ns: u64,
    longest_interval_ns: u64,
    /// The quick looks take at most one part in this many of a CPU, and the slow ones as much again.
    pub cpu_share_divisor: u64,
}

impl Pace {
    /// For a measurement of some seconds.
    pub const BRIEF: Self =
        Self { shortest_interval_ns: 3_000_000, longest_interval_ns: 200_000_000, cpu_share_divisor: 50 };
    /// For a session that may last for days.
    pub const STANDING: Self =
        Self { shortest_interval_ns: 25_000_000, longest_interval_ns: 1_000_000_000, cpu_share_divisor: 400 };
}

/// The looks of one sort, by the time at which they are due, and the CPU time that they may still take.
#[derive(Default)]
pub struct Queue {
    due: BinaryHeap<Reverse<(u64, Subject)>>,
    /// The time up to which the share of the CPU has been spent.
    spent_until_ns: u64,
}

impl Queue {
    /// The share of so long a time can be saved up. The first looks need it to read whole tables of names.
    const SAVED_NS: u64 = 2_000_000_000;

    /// When the next look is both due and paid for.
    pub fn next_ns(&self) -> Option<u64> {
        self.due.peek().map(|&Reverse((due_ns, _))| due_ns.max(self.spent_until_ns))
    }

    /// Takes out a look that is due by `time_ns`.
    pub fn pop(&mut self, time_ns: u64) -> Option<Subject> {
        self.next_ns().filter(|&next| next <= time_ns)?;
        self.due.pop().map(|Reverse((_, subject))| subject)
    }

    pub fn charge(&mut self, pace: Pace, now: u64, cost_ns: u64) {
        let start = self.spent_until_ns.max(now.saturating_sub(Self::SAVED_NS));
        self.spent_until_ns = (start + cost_ns * pace.cpu_share_divisor).min(now + Self::SAVED_NS);
    }
}

/// The looks that are to come.
pub struct Schedule {
    pub pace: Pace,
    /// How many threads there are to look at.
    pub waiters: usize,
    /// Those that whycpu wakes up for.
    pub quick: Queue,
    /// Those that wait for a step.
    pub slow: Queue,
}

impl Schedule {
    pub fn new(pace: Pace) -> Self {
        Self { pace, waiters: 0, quick: Queue::default(), slow: Queue::default() }
    }

    /// Plans the next look at a `subject` that has stayed as it is for `steady_ns`, no sooner than about `least_ns`
    /// from `now`.
    pub fn plan(&mut self, subject: Subject, now: u64, steady_ns: u64, least_ns: u64) {
        let Pace { shortest_interval_ns, longest_interval_ns, .. } = self.pace;
        // Thousands of idle threads share the looks that a hundred or two would get.
        let longest_ns = longest_interval_ns * (1 + self.waiters as u64 / 150);
        let mean_ns = (steady_ns / STEADY_DIVISOR).clamp(shortest_interval_ns, longest_ns).max(least_ns);
        let due_ns = now + mean_ns / 2 + FxBuildHasher.hash_one(now) % mean_ns;
        let queue = if mean_ns < SLOW_NS { &mut self.quick } else { &mut self.slow };
        queue.due.push(Reverse((due_ns, subject)));
    }
}
