//! The interpreter's record of each thread, and which of them holds the GIL.

use crate::layout::Layout;
use crate::remote::Remote;
use rustc_hash::FxHashMap;
use std::io;
use whycpu_linux::process::{Identity, Process};

const MAX_THREADS: usize = 1 << 16;
const MAX_INTERPRETERS: usize = 256;
/// In the GIL.
const LAST_HOLDER: u64 = 8;
const LOCKED: u64 = 16;
/// Where glibc and musl keep the kernel's id in what a `pthread_t` points to.
const PTHREAD_ID_FIELDS: [u64; 2] = if cfg!(target_arch = "aarch64") { [208, 32] } else { [720, 48] };

pub(crate) struct Threads {
    process: Identity,
    /// The kernel's id of each thread for us, by the id that it has for itself.
    ids: FxHashMap<u32, u32>,
    is_in_namespace: bool,
    ids_batch: Option<u64>,
    /// Each thread's record.
    states: FxHashMap<u32, u64>,
    states_batch: Option<u64>,
}

impl Threads {
    pub fn new(process: &Process) -> io::Result<Self> {
        Ok(Self {
            process: process.identity()?,
            ids: FxHashMap::default(),
            is_in_namespace: process.status()?.inner_id != process.pid(),
            ids_batch: None,
            states: FxHashMap::default(),
            states_batch: None,
        })
    }

    pub fn innermost_frame(&mut self, remote: &mut Remote, tid: u32) -> Option<u64> {
        self.known_frame(remote, tid).or_else(|| {
            if self.states_batch.replace(remote.batch()) != Some(remote.batch()) {
                self.read_states(remote);
            }
            self.known_frame(remote, tid)
        })
    }

    fn known_frame(&mut self, remote: &mut Remote, tid: u32) -> Option<u64> {
        let state = *self.states.get(&tid)?;
        self.id(remote, state).filter(|&id| id == tid)?;
        frame_of(remote, state)
    }

    fn read_states(&mut self, remote: &mut Remote) {
        let Layout { first_thread, thread, .. } = remote.layout;
        self.states.clear();
        // The newest interpreter comes first, and a thread that has entered it is running there.
        for interpreter in interpreters(remote) {
            for state in list(remote, interpreter, first_thread, thread.next, MAX_THREADS) {
                if let (Some(_), Some(tid)) = (frame_of(remote, state), self.id(remote, state)) {
                    self.states.entry(tid).or_insert(state);
                }
            }
        }
    }

    /// Of the main interpreter.
    pub fn gil_holder(&mut self, remote: &mut Remote) -> Option<Option<u32>> {
        let Layout { minor, is_free_threaded: false, runtime, gil, .. } = remote.layout else { return None };
        let main = interpreters(remote).pop()?;
        let gil = if minor < 12 { runtime.checked_add(gil)? } else { remote.pointer(main, gil)? };
        if remote.int(gil, LOCKED)? != 1 {
            return Some(None);
        }
        let holder = remote.pointer(gil, LAST_HOLDER)?;
        self.id(remote, holder).map(Some)
    }

    fn id(&mut self, remote: &mut Remote, state: u64) -> Option<u32> {
        let id = remote.word(state, remote.layout.thread.id)?;
        if remote.layout.minor == 10 {
            let candidates = PTHREAD_ID_FIELDS.map(|field| remote.int(id, field));
            return self.find(remote.batch(), &candidates);
        }
        let id = u32::try_from(id).ok();
        if self.is_in_namespace { self.find(remote.batch(), &[id]) } else { id }
    }

    /// The thread that has one of `candidates` for its own id.
    fn find(&mut self, batch: u64, candidates: &[Option<u32>]) -> Option<u32> {
        let look_up =
            |ids: &FxHashMap<u32, u32>| candidates.iter().flatten().find_map(|id| ids.get(id).copied());
        if look_up(&self.ids).is_none() && self.ids_batch.replace(batch) != Some(batch) {
            let process = self.process.open()?;
            let known: FxHashMap<_, _> = self.ids.drain().map(|(inner, tid)| (tid, inner)).collect();
            let inner_id = |tid| match known.get(&tid) {
                _ if !self.is_in_namespace => Some(tid),
                Some(&inner) => Some(inner),
                None => Some(process.thread_status(tid).ok()?.inner_id),
            };
            self.ids =
                process.threads().ok()?.into_iter().filter_map(|tid| Some((inner_id(tid)?, tid))).collect();
        }
        look_up(&self.ids)
    }
}

fn frame_of(remote: &mut Remote, state: u64) -> Option<u64> {
    let frame = remote.pointer(state, remote.layout.thread.frame)?;
    match remote.layout.minor {
        11 => remote.pointer(frame, 8),
        12 => remote.pointer(frame, 0),
        _ => Some(frame),
    }
}

fn interpreters(remote: &mut Remote) -> Vec<u64> {
    let Layout { runtime, first_interpreter, next_interpreter, .. } = remote.layout;
    list(remote, runtime, first_interpreter, next_interpreter, MAX_INTERPRETERS)
}

/// The members of the linked list that `owner` holds in the field `first`. Each is listed once.
fn list(remote: &mut Remote, owner: u64, first: u64, next: u64, limit: usize) -> Vec<u64> {
    let mut seen = rustc_hash::FxHashSet::default();
    let members = std::iter::successors(remote.pointer(owner, first), |&member| remote.pointer(member, next));
    members.take(limit).take_while(|&member| seen.insert(member)).collect()
}
