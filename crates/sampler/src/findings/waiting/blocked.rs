//! Threads that are stuck in a call to a socket, a pipe, a child or the disk.

use super::facts::{ProcessFacts, Stay, Waiting, proven_ns};
use super::phrases::{call_and_function, capitalised, doing, main_place, subject, waiters_of, waiting_for};
use crate::findings::wording::{percent, seconds};
use crate::waiting::{Blocker, Reason, SilentUpstream, Transfer};
use std::collections::BTreeMap;
use whycpu_profile::{Finding, FindingKind};

/// Programs whose very job is to wait for a child.
const LAUNCHERS: &[&str] = &[
    "sh",
    "ash",
    "bash",
    "dash",
    "fish",
    "ksh",
    "zsh",
    "busybox",
    "make",
    "ninja",
    "xargs",
    "time",
    "timeout",
    "flock",
    "sudo",
    "su",
    "runuser",
    "unshare",
    "nsenter",
    "bwrap",
    "tini",
    "docker-init",
    "dumb-init",
    "catatonit",
    "watch",
    "cron",
    "login",
];
/// A child whose family uses one part in this many of a core is at work.
const BUSY_PART: u64 = 20;
/// A generator rests in a send until its next value is wanted, so it takes this many senders to show a queue stuck.
const FEWEST_SENDERS: usize = 3;

/// The findings, each with the time that its threads have lost.
pub fn of(waiting: &Waiting) -> Vec<(u64, Finding)> {
    let mut by_blocker: BTreeMap<_, Vec<Stay>> = BTreeMap::new();
    for stay @ (waiter, occupation) in waiting.stays() {
        if let Some(blocker) = occupation.blocker() {
            // Each client has an address of its own, each child an id, and many a write its own file.
            let alike = match blocker {
                // A producer that is ahead of its consumers moves on now and then.
                Blocker::Queue if occupation.count > 1 || occupation.ongoing.is_none() => continue,
                Blocker::Socket(_, Transfer::Send) => (Blocker::Socket(None, Transfer::Send), None),
                Blocker::Disk(_) => (Blocker::Disk(None), None),
                Blocker::Child(_) => (Blocker::Child(None), Some(waiter.pid)),
                other => (other.clone(), None),
            };
            by_blocker.entry((alike, occupation.place.frames.first())).or_default().push(stay);
        }
    }
    let mut found: Vec<_> = by_blocker.values().filter_map(|stays| finding(waiting, stays)).collect();
    let is_told = |peer: &str| found.iter().any(|(_, finding)| finding.text.contains(peer));
    let silent: Vec<_> = waiting.silent_upstreams.iter().filter(|it| !is_told(&it.peer)).collect();
    found.extend(silent.into_iter().map(|upstream| of_upstream(waiting, upstream)));
    found
}

fn finding(waiting: &Waiting, stays: &[Stay]) -> Option<(u64, Finding)> {
    let &(waiter, occupation) = stays.iter().max_by_key(|(_, it)| it.total_ns)?;
    let blocker = occupation.blocker()?;
    let (total_ns, long_ns) =
        stays.iter().fold((0, 0), |(all, long), (_, it)| (all + it.total_ns, long + it.long_ns));
    let waiters = waiters_of(stays);
    let lifetimes_ns: u64 = waiters.iter().map(|waiter| waiter.lifetime_ns).sum();
    // No single wait for a disk need be long for a thread to do little else.
    let is_disk_bound = matches!(blocker, Blocker::Disk(_))
        && 5 * proven_ns(stays) > 4 * lifetimes_ns.max(waiting.duration_ns);
    if !is_disk_bound && (2 * long_ns < waiting.duration_ns || 5 * long_ns < lifetimes_ns) {
        return None;
    }
    let (clause, advice) = match *blocker {
        Blocker::Child(pid) => {
            let (child, its_stay) = stuck_child(waiting, waiter.pid, pid)?;
            let clause =
                format!("waiting for child {} ({}), which is {}", child.pid, child.name, doing(its_stay.1));
            (clause, "Give the child a time limit.")
        }
        Blocker::Queue if waiters.len() < FEWEST_SENDERS => return None,
        Blocker::Queue => (waiting_for(blocker), "See why its consumer has stopped."),
        Blocker::Socket(_, Transfer::Receive) => (
            waiting_for(blocker),
            "Unless that is a long poll, look at the peer next, and give the call a timeout.",
        ),
        Blocker::Socket(..) => (waiting_for(blocker), "Look at that peer next, and give the call a timeout."),
        Blocker::Pipe(..) => (waiting_for(blocker), "Keep the other end reading."),
        Blocker::Disk(_) => (waiting_for(blocker), "Read, write or sync less often, or check the device."),
        Blocker::Open(_) => (
            waiting_for(blocker),
            "A named pipe opens only once its other end does; else check the file system.",
        ),
    };
    // Go's libraries read in goroutines of their own, which hold nothing up unless the application waits for them.
    let is_asking =
        |(other, it): &Stay| other.pid == waiter.pid && it.reason == Some(Reason::Answer) && it.long_ns > 0;
    let is_reading = matches!(blocker, Blocker::Socket(_, Transfer::Receive) | Blocker::Child(_));
    let is_for_others = waiter.tid.is_none() && occupation.place.frames.is_empty() && is_reading;
    let asking: Vec<Stay> = waiting.stays().filter(|stay| is_for_others && is_asking(stay)).collect();
    if is_for_others && (asking.is_empty() || matches!(blocker, Blocker::Child(_))) {
        return None;
    }
    let shown = if asking.is_empty() { stays } else { &asking };
    let text = format!(
        "{} blocked{}, {clause}. That takes {} of {} time. {advice}",
        capitalised(&subject(&waiters_of(shown), ["is", "are"])),
        call_and_function(main_place(shown)?),
        percent(total_ns, lifetimes_ns),
        if waiters.len() == 1 { "its" } else { "their" },
    );
    Some((total_ns, Finding { kind: FindingKind::Blocked, text }))
}

/// The child of `parent` that is waited for, and what its family is stuck in, unless that is at work or is a server.
fn stuck_child(waiting: &Waiting, parent: u32, pid: Option<u32>) -> Option<(&ProcessFacts, Stay<'_>)> {
    waiting.process(parent).filter(|process| !LAUNCHERS.contains(&&*process.name))?;
    let children_of = |pid: u32| waiting.processes.iter().filter(move |process| process.parent == Some(pid));
    // In a container the call has another id for the child. One that waits for any of several supervises them.
    let only = || children_of(parent).next().filter(|_| children_of(parent).count() == 1);
    let child = children_of(parent).find(|child| Some(child.pid) == pid).or_else(only)?;
    let mut family = vec![child];
    for next in 0..waiting.processes.len() {
        let Some(member) = family.get(next) else { break };
        family.extend(children_of(member.pid));
    }
    let stays = waiting.stays().filter(|(waiter, _)| family.iter().any(|member| member.pid == waiter.pid));
    let is_busy = BUSY_PART * family.iter().map(|member| member.cpu_ns).sum::<u64>() > waiting.duration_ns;
    let is_server = stays.clone().any(|(_, it)| {
        matches!(
            it.reason,
            Some(Reason::Work | Reason::Input | Reason::Descriptor(_, Transfer::Receive) | Reason::Unknown)
        )
    });
    let longest = stays
        .filter(|(_, it)| !matches!(it.blocker(), Some(Blocker::Child(_))))
        .max_by_key(|(_, it)| it.long_ns)?;
    (!is_busy && !is_server && longest.1.long_ns > 0).then_some((child, longest))
}

fn of_upstream(waiting: &Waiting, upstream: &SilentUpstream) -> (u64, Finding) {
    let SilentUpstream { pid, peer, requests, longest_ns } = upstream;
    let name = waiting.process(*pid).map_or(String::new(), |process| format!(" ({})", process.name));
    let text = format!(
        "Process {pid}{name} is waiting for {peer} to answer {}, for up to {}. Its own clients wait meanwhile. Look at \
         that peer next.",
        whycpu_text::counted(*requests as u64, "request"),
        seconds(*longest_ns),
    );
    (*requests as u64 * waiting.duration_ns.min(*longest_ns), Finding { kind: FindingKind::Blocked, text })
}
