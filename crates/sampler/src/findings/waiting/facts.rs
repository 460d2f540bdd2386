//! What the findings on waiting are drawn from.

use crate::waiting::{Blocker, Lock, Reason, SilentUpstream};
use std::ops::Range;
use std::rc::Rc;

/// A frame of the application.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct OwnFrame {
    pub function: String,
    /// The name of its file, and the line.
    pub line: Option<(String, u32)>,
}

/// A stack, in the application's terms.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Whereabouts {
    /// The library's function that the application has called, such as `fsync`.
    pub call: Option<String>,
    /// Innermost first, without those that implement a lock.
    pub frames: Vec<OwnFrame>,
}

/// All the time that one thread has spent in one place for one reason.
#[derive(Clone, Debug)]
pub struct Occupation {
    /// `None` for time on the CPU.
    pub reason: Option<Reason>,
    pub place: Rc<Whereabouts>,
    pub total_ns: u64,
    /// How many waits it is made of.
    pub count: u64,
    /// The part of the total in long waits.
    pub long_ns: u64,
    /// If it is still there, the time throughout which it is certain not to have run.
    pub ongoing: Option<Range<u64>>,
}

/// A thread or a goroutine.
#[derive(Clone, Debug, Default)]
pub struct Waiter {
    /// Such as `thread 41 (worker)` or `goroutine 7`.
    pub label: String,
    /// A goroutine has none.
    pub tid: Option<u32>,
    pub pid: u32,
    /// How much of the measurement it is known to have lived through.
    pub lifetime_ns: u64,
    pub occupations: Vec<Occupation>,
}

/// A process of the target.
#[derive(Clone, Debug, Default)]
pub struct ProcessFacts {
    pub pid: u32,
    pub name: String,
    pub parent: Option<u32>,
    pub cpu_ns: u64,
    /// Whether it is a session of PostgreSQL that sits in an open transaction.
    pub is_idle_in_transaction: bool,
}

/// All that bears on why the target waits.
#[derive(Clone, Debug, Default)]
pub struct Waiting {
    pub duration_ns: u64,
    pub waiters: Vec<Waiter>,
    pub processes: Vec<ProcessFacts>,
    pub silent_upstreams: Vec<SilentUpstream>,
}

/// One occupation, and whose it is.
pub type Stay<'a> = (&'a Waiter, &'a Occupation);

/// Fewer short waits may have been found by chance, when whycpu has had few looks.
const FEWEST_SHORT_WAITS: u64 = 10;

/// The time of `stays` that there is good evidence for.
pub fn proven_ns(stays: &[Stay]) -> u64 {
    let are_many = stays.iter().map(|(_, it)| it.count).sum::<u64>() >= FEWEST_SHORT_WAITS;
    stays.iter().map(|(_, it)| if are_many { it.total_ns } else { it.long_ns }).sum()
}

impl Occupation {
    pub fn lock(&self) -> Option<&Lock> {
        if let Some(Reason::Lock(lock)) = &self.reason { Some(lock) } else { None }
    }

    /// Whether it is that of a `main` which has started the work, and now sleeps or waits for a child.
    pub fn is_main_at_rest(&self) -> bool {
        let function = self.place.frames.first().and_then(|frame| frame.function.rsplit(['.', ':']).next());
        matches!(function, Some("main" | "<module>"))
            && (self.reason == Some(Reason::Sleep) || matches!(self.blocker(), Some(Blocker::Child(_))))
    }

    pub fn blocker(&self) -> Option<&Blocker> {
        if let Some(Reason::Blocked(blocker)) = &self.reason { Some(blocker) } else { None }
    }
}

impl Whereabouts {
    /// Its frame in the function in which `other` waits, if it has one.
    pub fn frame_beside(&self, other: &Self) -> Option<&OwnFrame> {
        let function = &other.frames.first()?.function;
        self.frames.iter().find(|frame| frame.function == *function)
    }
}

impl Waiting {
    pub fn stays(&self) -> impl Iterator<Item = Stay<'_>> + Clone {
        self.waiters.iter().flat_map(|waiter| waiter.occupations.iter().map(move |it| (waiter, it)))
    }

    pub fn process(&self, pid: u32) -> Option<&ProcessFacts> {
        self.processes.iter().find(|process| process.pid == pid)
    }
}
