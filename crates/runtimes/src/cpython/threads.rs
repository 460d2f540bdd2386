//! The interpreter's state for each thread, and which of them holds the GIL.

use super::layout::Layout;
use super::remote::Remote;
use crate::runtime::{GlobalLock, Target};
use crate::thread_ids::ThreadIds;
use rustc_hash::FxHashMap;
use std::sync::Arc;

const MAX_THREADS: usize = 1 << 16;
const MAX_INTERPRETERS: usize = 256;
/// The offsets of two fields of the GIL.
const LAST_HOLDER: u64 = 8;
const LOCKED: u64 = 16;
/// Where glibc and musl keep the kernel's id in what a `pthread_t` points to.
const PTHREAD_ID_FIELDS: [u64; 2] = if cfg!(target_arch = "aarch64") { [208, 32] } else { [720, 48] };

pub(super) struct ThreadStates {
    ids: ThreadIds,
    /// The address of each thread's `PyThreadState`.
    states: FxHashMap<u32, u64>,
    /// The batch in which `states` were last listed.
    states_batch: Option<u64>,
}

impl ThreadStates {
    pub fn new(target: Arc<dyn Target>) -> Self {
        Self { ids: ThreadIds::new(target), states: FxHashMap::default(), states_batch: None }
    }

    pub fn innermost_frame(&mut self, remote: &mut Remote, tid: u32) -> Option<u64> {
        self.known_frame(remote, tid).or_else(|| {
            if self.states_batch.replace(remote.batch()) != Some(remote.batch()) {
                self.read_states(remote);
            }
            self.known_frame(remote, tid)
        })
    }

    /// The state that has the innermost frame of the thread `tid`.
    pub fn state(&mut self, remote: &mut Remote, tid: u32) -> Option<u64> {
        self.read_states(remote);
        self.states.get(&tid).copied()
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

    /// The main interpreter's GIL.
    pub fn gil(&mut self, remote: &mut Remote) -> Option<GlobalLock> {
        let Layout { minor, is_free_threaded: false, runtime, gil, .. } = remote.layout else { return None };
        let main = interpreters(remote).pop()?;
        let gil = if minor < 12 { runtime.checked_add(gil)? } else { remote.pointer(main, gil)? };
        if remote.int(gil, LOCKED)? != 1 {
            return Some(GlobalLock::Free);
        }
        let holder = remote.pointer(gil, LAST_HOLDER)?;
        self.id(remote, holder).map(GlobalLock::HeldBy)
    }

    fn id(&mut self, remote: &mut Remote, state: u64) -> Option<u32> {
        let Layout { minor, thread, .. } = remote.layout;
        let id = remote.word(state, thread.id)?;
        if minor == 10 {
            return self.of_pthread(remote, id);
        }
        self.ids.of_own(remote.batch(), u32::try_from(id).ok()?)
    }

    /// The thread whose `pthread_t` is `handle`.
    pub fn of_pthread(&mut self, remote: &mut Remote, handle: u64) -> Option<u32> {
        let candidates = PTHREAD_ID_FIELDS.map(|field| remote.int(handle, field));
        self.ids.find(remote.batch(), &candidates)
    }
}

pub(super) fn frame_of(remote: &mut Remote, state: u64) -> Option<u64> {
    let Layout { minor, thread, .. } = remote.layout;
    let frame = remote.pointer(state, thread.frame)?;
    frame_in_record(minor).map_or(Some(frame), |field| remote.pointer(frame, field))
}

/// Where the record on the C stack has the innermost frame, in the versions that have one.
pub(super) fn frame_in_record(minor: u8) -> Option<u64> {
    match minor {
        11 => Some(8),
        12 => Some(0),
        _ => None,
    }
}

fn interpreters(remote: &mut Remote) -> Vec<u64> {
    let Layout { runtime, first_interpreter, next_interpreter, .. } = remote.layout;
    list(remote, runtime, first_interpreter, next_interpreter, MAX_INTERPRETERS)
}

/// The nodes of the linked list that `owner` holds in the field `first`. Each is listed once.
fn list(remote: &mut Remote, owner: u64, first: u64, next: u64, limit: usize) -> Vec<u64> {
    let mut seen = rustc_hash::FxHashSet::default();
    let nodes = std::iter::successors(remote.pointer(owner, first), |&node| remote.pointer(node, next));
    nodes.take(limit).take_while(|&node| seen.insert(node)).collect()
}
