//! Threads that spend much of their time waiting for one lock.

use super::facts::{Stay, Waiting, Whereabouts, proven_ns};
use super::phrases::{capitalised, doing, function, main_place, subject, waiters_of};
use super::suspects;
use crate::findings::evidence::commonest;
use crate::findings::wording::percent;
use crate::waiting::{Holder, LockId, Reason};
use std::collections::BTreeMap;
use whycpu_profile::{Finding, FindingKind};

/// A lock's waiters must lose at least one part in this many of their time to it.
const NOTABLE_PART: u64 = 5;
/// A call within this many lines after that of a lock is taken to be made under it.
const NEXT_LINES: u32 = 3;

/// The waits for one lock.
pub struct Contention<'a> {
    id: &'a LockId,
    pub stays: Vec<Stay<'a>>,
    place: &'a Whereabouts,
    total_ns: u64,
    /// The holder that the waits have found most.
    holder: Option<&'a Holder>,
    /// What that holder does meanwhile. Without a known holder, what the likeliest one does.
    holding: Option<Stay<'a>>,
    /// Without either, the threads that may hold it.
    suspects: Vec<Stay<'a>>,
}

/// The locks that hold the target up, the worst first.
pub fn contentions(waiting: &Waiting) -> Vec<Contention<'_>> {
    let mut by_lock: BTreeMap<_, Vec<Stay>> = BTreeMap::new();
    for stay @ (_, occupation) in waiting.stays() {
        if let Some(lock) = occupation.lock() {
            let site = occupation.place.frames.first().filter(|_| matches!(lock.id, LockId::Unknown { .. }));
            by_lock.entry((&lock.id, site)).or_default().push(stay);
        }
    }
    let mut found: Vec<_> =
        by_lock.into_iter().filter_map(|((id, _), stays)| Contention::of(waiting, id, stays)).collect();
    found.sort_by_key(|contention| std::cmp::Reverse(contention.total_ns));
    found
}

/// The stay that stands for the place and reason on which most of the time of `stays` is spent, and that time.
fn heaviest<'a>(stays: impl Iterator<Item = Stay<'a>> + Clone) -> Option<(Stay<'a>, u64)> {
    let key = |(_, it): Stay<'a>| (it.reason.is_some(), &it.place.call, it.place.frames.first());
    let (most, total_ns) = commonest(stays.clone().map(|stay| (key(stay), stay.1.total_ns)))?;
    Some((stays.filter(|&stay| key(stay) == most).max_by_key(|(_, it)| it.total_ns)?, total_ns))
}

impl<'a> Contention<'a> {
    fn of(waiting: &'a Waiting, id: &'a LockId, stays: Vec<Stay<'a>>) -> Option<Self> {
        let total_ns: u64 = stays.iter().map(|(_, it)| it.total_ns).sum();
        let lifetimes_ns: u64 = waiters_of(&stays).iter().map(|waiter| waiter.lifetime_ns).sum();
        // Transactions that change the same rows queue up briefly all the time.
        let lost_ns = if *id == LockId::Database {
            stays.iter().map(|(_, it)| it.long_ns).sum()
        } else {
            proven_ns(&stays)
        };
        if 2 * lost_ns < waiting.duration_ns || NOTABLE_PART * lost_ns < lifetimes_ns {
            return None;
        }
        let (place, pid) = (main_place(&stays)?, stays[0].0.pid);
        let holders = stays.iter().filter_map(|(_, it)| Some((&it.lock()?.holder, it.total_ns)));
        // That the waiters' own process holds a file's lock does not tell which of its threads does.
        let is_telling = |holder: &Holder| match holder {
            Holder::Process(process) => stays.iter().any(|(waiter, _)| waiter.pid != process.pid),
            other => *other != Holder::Unknown,
        };
        let holder = commonest(holders.filter(|(holder, _)| is_telling(holder))).map(|(holder, _)| holder);
        let others = waiting.stays().filter(|(_, it)| it.lock().is_none_or(|lock| lock.id != *id));
        // How far beyond the line of the lock a stay is, in the same function. Without lines, it is taken to be near.
        let distance = |(waiter, it): &Stay| {
            let frame = it.place.frame_beside(place).filter(|_| waiter.pid == pid)?;
            let lines = frame.line.as_ref().zip(place.frames[0].line.as_ref());
            lines.map_or(Some(0), |((_, own), (_, lock))| own.checked_sub(*lock))
        };
        let holding = match holder {
            Some(&Holder::Thread(tid)) => {
                let own = others.clone().filter(move |(waiter, _)| waiter.tid == Some(tid));
                // A holder that comes and goes does other things in between.
                let beside = heaviest(own.clone().filter(|stay| distance(stay).is_some()));
                let turn_ns: u64 = own.clone().map(|(_, it)| it.total_ns).sum();
                beside.filter(|&(_, beside_ns)| 10 * beside_ns >= turn_ns).or_else(|| heaviest(own))
            }
            Some(Holder::Process(process)) => {
                heaviest(others.clone().filter(|(waiter, _)| waiter.pid == process.pid))
            }
            Some(_) => None,
            None if *id == LockId::Database => None,
            None => {
                heaviest(others.clone().filter(|stay| distance(stay).is_some() && stay.1.lock().is_none()))
            }
        };
        // Workers that take turns to wait for work queue up behind the one whose turn it is.
        let is_turn = |stay: &Stay| {
            let is_holder = |holder: &Holder| stay.0.tid.is_some_and(|tid| *holder == Holder::Thread(tid));
            let is_under_lock = match holder {
                Some(_) => {
                    distance(stay).is_some()
                        && stays.iter().any(|(_, it)| it.lock().is_some_and(|it| is_holder(&it.holder)))
                }
                None => distance(stay).is_some_and(|lines| lines <= NEXT_LINES),
            };
            stay.1.reason == Some(Reason::Work) && is_under_lock
        };
        let turns_ns: u64 = others
            .filter(|stay| stay.1.reason == Some(Reason::Work))
            .filter(is_turn)
            .map(|(_, it)| it.total_ns)
            .sum();
        let holding = holding.map(|(stay, _)| stay);
        let is_own = matches!(id, LockId::Address { .. } | LockId::Unknown { .. });
        let suspects =
            (is_own && holder.is_none() && holding.is_none()).then(|| suspects::of(waiting, pid, place));
        let suspects = suspects.unwrap_or_default();
        (4 * turns_ns < waiting.duration_ns).then_some(Self {
            id,
            stays,
            place,
            total_ns,
            holder,
            holding,
            suspects,
        })
    }

    /// Whether nothing tells who might hold the lock.
    pub fn is_orphan(&self) -> bool {
        self.holder.is_none() && self.holding.is_none() && *self.id != LockId::Database
    }

    /// Whether its holder waits for the lock of `other`, which nothing else seems to hold.
    pub fn is_held_behind(&self, other: &Self) -> bool {
        let is_holder = |(waiter, _): &Stay| waiter.tid.map(Holder::Thread).as_ref() == self.holder;
        self.holder.is_some()
            && other.is_orphan()
            && other.suspects.is_empty()
            && other.stays.iter().any(is_holder)
    }

    pub fn finding(&self, waiting: &Waiting) -> Finding {
        let waiters = waiters_of(&self.stays);
        let lock = match self.id {
            LockId::File(path) => format!("a lock on {path}"),
            LockId::Database => "a lock of the database".to_owned(),
            _ if waiters.len() == 1 => "a lock".to_owned(),
            _ => "one lock".to_owned(),
        };
        let (held, advice) = self.held(waiting);
        let text = format!(
            "{} for {lock}{}{held}. That takes {} of {} time. {advice}",
            capitalised(&subject(&waiters, ["waits", "wait"])),
            function("in", self.place),
            percent(self.total_ns, waiters.iter().map(|waiter| waiter.lifetime_ns).sum()),
            if waiters.len() == 1 { "its" } else { "their" },
        );
        Finding { kind: FindingKind::LockWait, text }
    }

    /// The clause on who holds the lock, and what to do about it.
    fn held(&self, waiting: &Waiting) -> (String, String) {
        const SHORTEN: &str = "Move slow work out from under the lock, or split it.";
        const RELEASE: &str = "Look for a path that does not release it.";
        let which = self.holding.map_or(String::new(), |(_, it)| format!(", which is {}", doing(it)));
        let (clause, advice) = match (self.holder, self.holding) {
            (Some(holder @ Holder::Thread(tid)), _) => {
                let known = waiting.waiters.iter().find(|waiter| waiter.tid == Some(*tid));
                let holders = || self.stays.iter().filter_map(|(_, it)| it.lock().map(|lock| &lock.holder));
                let in_turn = holders().any(|other| other != holder && *other != Holder::Unknown);
                let label = known.map_or_else(|| format!("thread {tid}"), |waiter| waiter.label.clone());
                let advice = match self.holding {
                    _ if in_turn => format!("They take turns to hold it. {SHORTEN}"),
                    Some((_, it)) if it.reason == Some(Reason::Work) => RELEASE.to_owned(),
                    _ => SHORTEN.to_owned(),
                };
                return (format!(", held by {label}{which}"), advice);
            }
            (Some(Holder::Missing(id)), _) => {
                (format!(", held by thread {id}, which has ended or is out of sight"), RELEASE)
            }
            (Some(Holder::Process(it)), _) => {
                (format!(", held by process {} ({}){which}", it.pid, it.name), SHORTEN)
            }
            _ if *self.id == LockId::Database => {
                let open = waiting.processes.iter().filter(|process| process.is_idle_in_transaction);
                let pids: Vec<String> = open.take(3).map(|process| process.pid.to_string()).collect();
                let clause = (!pids.is_empty()).then(|| {
                    format!(
                        ", probably held by process {}, which is idle in an open transaction",
                        pids.join(" or ")
                    )
                });
                let advice = format!("`SELECT pg_blocking_pids({})` names the holder.", self.stays[0].0.pid);
                return (clause.unwrap_or_default(), advice);
            }
            (_, Some((waiter, _))) => {
                let advice = format!(
                    "The lock does not record its holder; that one is further on in the same function. {SHORTEN}"
                );
                return (format!(", probably held by {}{which}", waiter.label), advice);
            }
            _ if !self.suspects.is_empty() => {
                let each = self
                    .suspects
                    .iter()
                    .map(|(waiter, it)| format!("by {}, which is {}", waiter.label, doing(it)));
                (
                    format!(", perhaps held {}", each.collect::<Vec<_>>().join(", or ")),
                    "The lock does not record its holder, so that is a guess among those that are not idle.",
                )
            }
            _ => (
                ", which does not record its holder".to_owned(),
                "A waiter may hold it itself, or a path may not have released it; `whycpu stacks` shows the others.",
            ),
        };
        (clause, advice.to_owned())
    }
}
