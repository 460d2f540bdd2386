//! The parts that the sentences on waiting share.

use super::facts::{Occupation, Stay, Waiter, Whereabouts};
use crate::findings::evidence::commonest;
use crate::waiting::{Blocker, Reason, Transfer};
use whycpu_text::shorten;

const NAME_WIDTH: usize = 70;

pub fn capitalised(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(characters).collect()
}

/// The distinct waiters of `stays`, in which those of one waiter lie together.
pub fn waiters_of<'a>(stays: &[Stay<'a>]) -> Vec<&'a Waiter> {
    let mut waiters: Vec<&Waiter> = stays.iter().map(|&(waiter, _)| waiter).collect();
    waiters.dedup_by(|a, b| std::ptr::eq(*a, *b));
    waiters
}

/// `thread 41 (worker) waits`, or `7 threads wait`, with the verb for one and for several.
pub fn subject(waiters: &[&Waiter], [one, several]: [&str; 2]) -> String {
    match waiters {
        [only] => format!("{} {one}", only.label),
        _ if waiters.iter().all(|it| it.tid.is_none()) => format!("{} goroutines {several}", waiters.len()),
        _ => format!("{} threads {several}", waiters.len()),
    }
}

/// The place in which most of the time of `stays` is spent.
pub fn main_place<'a>(stays: &[Stay<'a>]) -> Option<&'a Whereabouts> {
    commonest(stays.iter().map(|(_, it)| (&*it.place, it.total_ns))).map(|(place, _)| place)
}

/// ` in auditLog (audit.c:31)` with `preposition` for "in", or nothing if no frame is the application's.
pub fn function(preposition: &str, place: &Whereabouts) -> String {
    let Some(frame) = place.frames.first() else { return String::new() };
    let line = frame.line.as_ref().map_or(String::new(), |(file, line)| format!(" ({file}:{line})"));
    format!(" {preposition} {}{line}", shorten(&frame.function, NAME_WIDTH))
}

/// ` in fsync under flush (log.c:12)`, as far as that is known.
pub fn call_and_function(place: &Whereabouts) -> String {
    match &place.call {
        Some(call) => format!(" in {}{}", shorten(call, NAME_WIDTH), function("under", place)),
        None => function("in", place),
    }
}

/// What a thread is doing, after "is": `in fsync under flush (log.c:12), waiting for the disk to …`.
pub fn doing(occupation: &Occupation) -> String {
    let place = &occupation.place;
    match &occupation.reason {
        None => format!("running{}", call_and_function(place)),
        Some(Reason::Lock(_)) => format!("waiting for another lock{}", function("in", place)),
        Some(Reason::Blocked(blocker)) => {
            format!("blocked{}, {}", call_and_function(place), waiting_for(blocker))
        }
        Some(Reason::Sleep) => format!("asleep{}", call_and_function(place)),
        Some(_) => format!("waiting{}", call_and_function(place)),
    }
}

/// What holds up a call, as a clause.
pub fn waiting_for(blocker: &Blocker) -> String {
    match blocker {
        Blocker::Socket(peer, transfer) => {
            let peer = peer.as_deref().unwrap_or("the peer of a socket");
            match transfer {
                Transfer::Receive => format!("waiting for an answer from {peer}"),
                Transfer::Send => format!("waiting for {peer} to read what was sent"),
                Transfer::Connect => format!("waiting for {peer} to accept a connection"),
            }
        }
        Blocker::Pipe(Some(path), _) => format!("writing to {path}, which is not being read"),
        Blocker::Pipe(None, Some(reader)) => {
            format!("writing to a full pipe that process {} ({}) does not read", reader.pid, reader.name)
        }
        Blocker::Pipe(None, None) => "writing to a full pipe".to_owned(),
        Blocker::Child(Some(pid)) => format!("waiting for child {pid}"),
        Blocker::Child(None) => "waiting for a child".to_owned(),
        Blocker::Disk(Some(path)) => format!("waiting for the disk on {path}"),
        Blocker::Disk(None) => "waiting for the disk".to_owned(),
        Blocker::Open(path) => format!("opening {path}"),
        Blocker::Queue => "sending to a channel or queue from which nothing is taken".to_owned(),
    }
}
