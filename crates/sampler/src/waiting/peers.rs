//! Who is at the other end of the socket or pipe on which a thread is stuck.

use super::history::LONG_WAIT_NS;
use super::reason::{Blocker, OtherProcess, Reason, Transfer};
use crate::tasks::Tasks;
use rustc_hash::FxHashMap;
use std::cmp::Ordering;
use std::net::SocketAddr;
use std::path::PathBuf;
use whycpu_linux::machine::monotonic_ns;
use whycpu_linux::process::{OpenFile, Process, State, all_pids};
use whycpu_linux::sockets::{Connection, Silence, SocketTable, UnixServer, unix_server};
use whycpu_linux::usage::own_thread_ns;

/// What is read from the kernel is kept for this many times as long as reading it took, and at least for a long wait.
const KEPT_PER_COST: u64 = 100;
/// The search for the reader of a pipe gives up after this much CPU time.
const LONGEST_SEARCH_NS: u64 = 10_000_000;
const STANDARD_OUTPUT: u32 = 1;

/// Something that is costly to read, and so is read again only after a while.
#[derive(Default)]
pub struct Recent<T> {
    value: T,
    expires_ns: u64,
}

impl<T> Recent<T> {
    pub fn get(&mut self, read: impl FnOnce() -> T) -> &T {
        let now = monotonic_ns();
        if now >= self.expires_ns {
            let began_ns = own_thread_ns();
            self.value = read();
            let cost_ns = own_thread_ns().saturating_sub(began_ns);
            self.expires_ns = now + (KEPT_PER_COST * cost_ns).max(LONG_WAIT_NS);
        }
        &self.value
    }
}

/// Tells whether this thread has yet to spend `cpu_ns` from now on.
pub fn budget(cpu_ns: u64) -> impl Fn() -> bool {
    let end_ns = own_thread_ns() + cpu_ns;
    move || own_thread_ns() < end_ns
}

pub fn other_process(pid: u32) -> Option<OtherProcess> {
    Some(OtherProcess { pid, name: Process::open(pid).ok()?.name().ok()? })
}

/// The peer of `connection`, with an IPv4 address as people write it.
pub fn peer_of(connection: &Connection) -> String {
    SocketAddr::new(connection.peer.ip().to_canonical(), connection.peer.port()).to_string()
}

/// Whether the last thing that `connection` did was to send, so that an answer is due.
pub fn awaits_answer(connection: &Connection, silence: &Silence) -> bool {
    // The kernel counts in ticks, so a quick answer and a request right after an answer both show as a tie.
    let has_sent_last = match silence.since_sent.cmp(&silence.since_received) {
        Ordering::Equal => connection.is_ping_pong,
        order => order.is_lt(),
    };
    silence.has_sent && (!silence.has_received || has_sent_last)
}

/// Whether a connection has sent during a long wait for it. Then another thread does the asking.
fn has_just_sent(silence: &Silence) -> bool {
    (silence.since_sent.as_nanos() as u64) < LONG_WAIT_NS / 2
}

/// Finds the other ends of sockets and pipes.
#[derive(Default)]
pub struct PeerFinder {
    /// By network namespace.
    sockets: FxHashMap<PathBuf, Recent<SocketTable>>,
    /// The process of the target that has each pipe for its standard output, with its parent.
    outputs: Recent<FxHashMap<u64, (u32, Option<u32>)>>,
    /// The reader of each full pipe.
    readers: FxHashMap<u64, Recent<Option<OtherProcess>>>,
}

impl PeerFinder {
    /// The sockets that `process` can see.
    pub fn sockets(&mut self, process: &Process) -> &SocketTable {
        self.sockets
            .entry(process.link("ns/net").unwrap_or_default())
            .or_default()
            .get(|| SocketTable::read(process))
    }

    /// What a long wait of `process` on `descriptor` is for. `None` if that cannot be told yet.
    pub fn explain(
        &mut self,
        tasks: &Tasks,
        process: &Process,
        descriptor: u32,
        transfer: Transfer,
    ) -> Option<Reason> {
        let blocker = match (process.open_file(descriptor).ok()?, transfer) {
            (OpenFile::Socket(inode), _) => return self.of_socket(process, inode, transfer),
            (OpenFile::Pipe(inode), Transfer::Receive) => self.writing_child(tasks, process, inode),
            (OpenFile::Pipe(inode), _) => {
                let reader =
                    self.readers.entry(inode).or_default().get(|| find_reader(process, inode)).clone();
                // A reader that is at work will get to it.
                let is_running = |it: &OtherProcess| {
                    Process::open(it.pid).and_then(|it| it.stat()).is_ok_and(|it| it.state == State::Running)
                };
                (!reader.as_ref().is_some_and(is_running)).then_some(Blocker::Pipe(None, reader))
            }
            (OpenFile::Path(path), Transfer::Send) => Some(Blocker::Pipe(Some(path), None)),
            _ => None,
        };
        Some(blocker.map_or(Reason::Input, Reason::from))
    }

    /// What a long wait of `process` for any of `descriptors` is for. A server waits for work in the same way, so it
    /// takes a TCP request that has had no answer, or a child's pipes, and nothing else on which work may arrive.
    pub fn explain_any(
        &mut self,
        tasks: &Tasks,
        process: &Process,
        descriptors: &[(u32, Transfer)],
    ) -> Reason {
        let files =
            descriptors.iter().filter_map(|&(it, transfer)| Some((process.open_file(it).ok()?, transfer)));
        let (mut sockets, mut pipes) = (Vec::new(), Vec::new());
        for (file, transfer) in files {
            match file {
                OpenFile::Socket(inode) => sockets.push((inode, transfer)),
                OpenFile::Pipe(inode) => pipes.push(inode),
                OpenFile::Path(_) => return Reason::Work,
                OpenFile::Other => {}
            }
        }
        if sockets.is_empty() {
            let child = pipes.into_iter().find_map(|inode| self.writing_child(tasks, process, inode));
            return child.map_or(Reason::Work, Reason::from);
        }
        let table = self.sockets(process);
        if sockets.iter().any(|&(inode, _)| table.serves(inode)) {
            return Reason::Work;
        }
        let blockers = sockets.into_iter().filter_map(|(inode, transfer)| {
            let connection = table.connection(inode)?;
            let transfer = if connection.is_connecting() { Transfer::Connect } else { transfer };
            let is_overdue = |it: Silence| awaits_answer(&connection, &it) && !has_just_sent(&it);
            let is_stuck = transfer != Transfer::Receive || Silence::of(&connection).is_some_and(is_overdue);
            Some(is_stuck.then(|| Blocker::Socket(Some(peer_of(&connection)), transfer)))
        });
        match blockers.collect::<Option<Vec<_>>>().as_deref() {
            Some([first, others @ ..]) if others.iter().all(|other| other == first) => first.clone().into(),
            _ => Reason::Work,
        }
    }

    fn of_socket(&mut self, process: &Process, inode: u64, transfer: Transfer) -> Option<Reason> {
        let blocked = |peer, transfer| Some(Blocker::Socket(peer, transfer).into());
        match unix_server(inode) {
            Some(UnixServer::At(path)) => return blocked(Some(path), transfer),
            Some(UnixServer::Unaccepting) => return blocked(None, Transfer::Connect),
            None => {}
        }
        let table = self.sockets(process);
        let Some(connection) = table.connection(inode) else {
            // It may be newer than the table.
            return blocked(None, transfer).filter(|_| transfer != Transfer::Receive);
        };
        if connection.is_connecting() {
            return blocked(Some(peer_of(&connection)), Transfer::Connect);
        }
        // One that has had its answer, as a subscriber or a pooled connection has, only waits for news.
        let is_idle = |silence: Silence| {
            silence.has_received && (has_just_sent(&silence) || !awaits_answer(&connection, &silence))
        };
        if transfer == Transfer::Receive
            && (table.is_accepted(&connection) || Silence::of(&connection).is_some_and(is_idle))
        {
            return Some(Reason::Input);
        }
        blocked(Some(peer_of(&connection)), transfer)
    }

    /// The child of `process` whose output is the pipe with `inode`.
    fn writing_child(&mut self, tasks: &Tasks, process: &Process, inode: u64) -> Option<Blocker> {
        let outputs = self.outputs.get(|| {
            // Parents come last, so that they replace the children that have inherited their output.
            let outputs =
                tasks.live_keys().into_iter().rev().map(|key| &tasks.processes[&key]).filter_map(|it| {
                    let OpenFile::Pipe(inode) = it.open()?.open_file(STANDARD_OUTPUT).ok()? else {
                        return None;
                    };
                    Some((
                        inode,
                        (it.pid, it.parent.and_then(|parent| Some(tasks.processes.get(&parent)?.pid))),
                    ))
                });
            outputs.collect()
        });
        let &(child, parent) = outputs.get(&inode)?;
        (parent == Some(process.pid())).then_some(Blocker::Child(Some(child)))
    }

    /// Drops what has not been asked for lately.
    pub fn release_unused(&mut self) {
        let now = monotonic_ns();
        self.sockets.retain(|_, table| table.expires_ns > now);
        self.readers.retain(|_, reader| reader.expires_ns > now);
    }
}

/// A process that has the pipe with `inode` open for reading. Those that were started around `writer` are tried first.
fn find_reader(writer: &Process, inode: u64) -> Option<OtherProcess> {
    let has_time = budget(LONGEST_SEARCH_NS);
    let mut pids = all_pids().ok()?;
    let relatives: Vec<u32> =
        writer.children().into_iter().chain(writer.stat().map(|stat| stat.parent)).collect();
    pids.sort_by_key(|&pid| (pid == writer.pid(), !relatives.contains(&pid), pid.abs_diff(writer.pid())));
    let reads = |process: &Process| {
        let mut descriptors = process.descriptors().into_iter().take_while(|_| has_time());
        descriptors.any(|it| {
            process.open_file(it).is_ok_and(|file| file == OpenFile::Pipe(inode)) && process.may_read(it)
        })
    };
    let processes = pids.into_iter().take_while(|_| has_time()).flat_map(Process::open);
    processes.filter(reads).find_map(|reader| other_process(reader.pid()))
}
