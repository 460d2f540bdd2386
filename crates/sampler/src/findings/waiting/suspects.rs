//! Who may hold a lock that records no holder, when no thread is further on in the function of its waiters.

use super::facts::{Stay, Waiting, Whereabouts};
use crate::waiting::Reason;

/// Among more places than this, a guess is worth nothing.
const MOST_SUSPECTS: usize = 2;

/// The threads of the process `pid` that are not idle while others wait for a lock at `place`, one for each place that
/// they are in, the likeliest first.
pub fn of<'a>(waiting: &'a Waiting, pid: u32, place: &Whereabouts) -> Vec<Stay<'a>> {
    let mut suspects: Vec<Stay> = Vec::new();
    for waiter in waiting.waiters.iter().filter(|waiter| waiter.pid == pid) {
        let stays = || {
            let all = waiter.occupations.iter().map(|it| (waiter, it));
            all.filter(|stay| rank(stay).is_some() && stay.1.place.frame_beside(place).is_none())
        };
        if 2 * stays().map(|(_, it)| it.total_ns).sum::<u64>() >= waiting.duration_ns {
            suspects.extend(stays().max_by_key(|(_, it)| it.total_ns));
        }
    }
    suspects.sort_by_key(|stay| (rank(stay), stay.1.place.frames.first()));
    suspects.dedup_by_key(|stay| stay.1.place.frames.first());
    while suspects.len() > MOST_SUSPECTS {
        let least = suspects.last().and_then(rank);
        suspects.retain(|stay| rank(stay) < least);
    }
    suspects
}

/// How unlikely it is that a lock is held during `stay`, unless that is a thread's ordinary rest.
fn rank((_, occupation): &Stay) -> Option<u8> {
    match occupation.reason {
        _ if occupation.place.frames.is_empty() || occupation.is_main_at_rest() => None,
        Some(Reason::Blocked(_)) => Some(0),
        None => Some(1),
        Some(Reason::Sleep) => Some(2),
        _ => None,
    }
}
