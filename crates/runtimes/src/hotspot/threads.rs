//! The JVM's list of threads. A *thread* here is the address of a `JavaThread`.

use super::jvm::{Jvm, ThreadList};
use super::objects::wide_reference;
use crate::runtime::Target;
use crate::thread_ids::ThreadIds;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::sync::Arc;
use whycpu_address::RunAddress;

const MAX_THREADS: usize = 1 << 16;
const MAX_RECENT: usize = 8;

pub(super) struct Threads {
    ids: ThreadIds,
    /// By the id that each has in samples.
    known: FxHashMap<u32, u64>,
    /// The batch in which they were last listed.
    listed: Option<u64>,
    /// The last few that were searched for. Many waiters share a few holders, and a search reads every thread.
    recent: VecDeque<(u32, u64)>,
}

impl Threads {
    pub fn new(target: Arc<dyn Target>) -> Self {
        Self {
            ids: ThreadIds::new(target),
            known: FxHashMap::default(),
            listed: None,
            recent: VecDeque::new(),
        }
    }

    /// The thread that has the id `tid` in samples, if it may run Java.
    pub fn with_id(&mut self, jvm: &Jvm, batch: u64, tid: u32) -> Option<u64> {
        self.find(jvm, batch, |this| {
            let thread = *this.known.get(&tid)?;
            (this.id_of(jvm, batch, thread)? == tid).then_some(thread)
        })
    }

    /// The id of the first thread that `is_wanted`.
    pub fn id_where(&mut self, jvm: &Jvm, batch: u64, is_wanted: impl Fn(u64) -> bool) -> Option<u32> {
        self.find(jvm, batch, |this| {
            let known = this.known.iter().map(|(&tid, &thread)| (tid, thread));
            let found = this.recent.iter().copied().chain(known).find(|&(_, thread)| is_wanted(thread))?;
            this.recent.retain(|&other| other != found);
            let tid = this.id_of(jvm, batch, found.1).filter(|&tid| tid == found.0)?;
            this.recent.push_front(found);
            this.recent.truncate(MAX_RECENT);
            Some(tid)
        })
    }

    /// What `look` finds among the known threads, or else after listing them again.
    fn find<T>(&mut self, jvm: &Jvm, batch: u64, look: impl Fn(&mut Self) -> Option<T>) -> Option<T> {
        look(self).or_else(|| {
            if self.listed.replace(batch) == Some(batch) {
                return None;
            }
            let threads = list(jvm)?.into_iter();
            self.known =
                threads.filter_map(|thread| Some((self.id_of(jvm, batch, thread)?, thread))).collect();
            look(self)
        })
    }

    fn id_of(&mut self, jvm: &Jvm, batch: u64, thread: u64) -> Option<u32> {
        let own = jvm.int_in(jvm.pointer(thread, jvm.threads.os_thread)?, jvm.threads.os_thread_id)?;
        self.ids.of_own(batch, own)
    }
}

/// The `java.lang.Thread` of a thread.
pub(super) fn thread_object(jvm: &Jvm, thread: u64) -> Option<u64> {
    let field = thread.checked_add(jvm.threads.object)?;
    wide_reference(jvm, if jvm.version >= 17 { jvm.pointer(field, 0)? } else { field })
}

/// The frame pointer that a thread noted when it left Java, if it did so in the frame at `stack_pointer`.
pub(super) fn anchored_frame_pointer(jvm: &Jvm, thread: u64, stack_pointer: RunAddress) -> Option<u64> {
    // The interpreter may have pushed a word or two since.
    let distance = RunAddress(jvm.pointer(thread, jvm.threads.last_java_sp)?) - stack_pointer;
    jvm.pointer(thread, jvm.threads.last_java_fp).filter(|_| distance <= 16)
}

fn list(jvm: &Jvm) -> Option<Vec<u64>> {
    match jvm.threads.list {
        ThreadList::Linked { variable, next } => {
            let mut seen = FxHashSet::default();
            let threads =
                std::iter::successors(jvm.pointer(variable, 0), |&thread| jvm.pointer(thread, next));
            Some(threads.take(MAX_THREADS).take_while(|&thread| seen.insert(thread)).collect())
        }
        ThreadList::Array { variable, length, threads } => {
            let list = jvm.pointer(variable, 0)?;
            let count = (jvm.int_in(list, length)? as usize).min(MAX_THREADS);
            let pointers = jvm.copy(RunAddress(jvm.pointer(list, threads)?), 8 * count)?;
            Some(pointers.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect())
        }
    }
}
