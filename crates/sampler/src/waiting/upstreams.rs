//! The servers that an event loop waits for. Its stack shows no more than that of an idle one, but its sockets do.

use super::peers::{PeerFinder, awaits_answer, budget, peer_of};
use crate::tasks::TargetProcess;
use std::collections::BTreeMap;
use std::time::Duration;
use whycpu_linux::process::{OpenFile, Process};
use whycpu_linux::sockets::Silence;

/// A request that has had no answer for so long is stuck.
const OVERDUE: Duration = Duration::from_millis(500);
/// A proxy passes a request on within this time.
const FORWARDING: Duration = Duration::from_millis(250);
/// The report waits for the search, so it has this much CPU time in all, and this much for each pass over sockets.
const SEARCH_NS: u64 = 25_000_000;
const PASS_NS: u64 = 4_000_000;

/// A server that owes answers to a process, whose own clients wait meanwhile.
#[derive(Clone, Debug)]
pub struct SilentUpstream {
    pub pid: u32,
    pub peer: String,
    pub requests: usize,
    pub longest_ns: u64,
}

pub fn find<'a>(
    peers: &mut PeerFinder,
    servers: impl Iterator<Item = &'a TargetProcess>,
) -> Vec<SilentUpstream> {
    let has_time = budget(SEARCH_NS);
    let servers = servers.take_while(|_| has_time()).filter_map(TargetProcess::open);
    servers.flat_map(|server| of_process(peers, &server)).collect()
}

fn of_process(peers: &mut PeerFinder, process: &Process) -> Vec<SilentUpstream> {
    let has_time = budget(PASS_NS);
    // The newest descriptors come first: requests in flight are mostly among those.
    let files = process.descriptors().into_iter().rev().take_while(|_| has_time());
    let socket = |descriptor| {
        if let OpenFile::Socket(inode) = process.open_file(descriptor).ok()? { Some(inode) } else { None }
    };
    let sockets: Vec<u64> = files.filter_map(socket).collect();
    // It takes a listener, a client and an upstream.
    if sockets.len() < 3 {
        return Vec::new();
    }
    let (table, has_time) = (peers.sockets(process), budget(PASS_NS));
    let connections = sockets.into_iter().filter_map(|inode| table.connection(inode));
    let (accepted, outgoing): (Vec<_>, Vec<_>) =
        connections.partition(|connection| table.is_accepted(connection));
    let overdue = outgoing.iter().take_while(|_| has_time()).filter_map(|connection| {
        let silence =
            Silence::of(connection).filter(|it| awaits_answer(connection, it) && it.since_sent >= OVERDUE)?;
        Some((peer_of(connection), silence.since_sent))
    });
    let overdue: Vec<_> = overdue.collect();
    let has_time = budget(PASS_NS);
    let clients = accepted.iter().take_while(|_| !overdue.is_empty() && has_time()).filter_map(Silence::of);
    let unanswered =
        clients.filter(|it| it.has_received && (!it.has_sent || it.since_received < it.since_sent));
    let asked: Vec<Duration> = unanswered.map(|silence| silence.since_received).collect();
    // A connection on which a server only reports, or polls on its own account, holds up no client.
    let is_for_client =
        |since_sent: Duration| asked.iter().any(|asked| asked.abs_diff(since_sent) <= FORWARDING);
    let mut by_peer: BTreeMap<String, (usize, Duration)> = BTreeMap::new();
    for (peer, since_sent) in overdue.into_iter().filter(|&(_, since_sent)| is_for_client(since_sent)) {
        let (requests, longest) = by_peer.entry(peer).or_default();
        (*requests, *longest) = (*requests + 1, since_sent.max(*longest));
    }
    let upstream = |(peer, (requests, longest)): (String, (usize, Duration))| SilentUpstream {
        pid: process.pid(),
        peer,
        requests,
        longest_ns: longest.as_nanos() as u64,
    };
    by_peer.into_iter().map(upstream).collect()
}
