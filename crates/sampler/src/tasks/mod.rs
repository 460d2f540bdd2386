//! The table of a session's processes and threads.

mod gauges;
mod lock;
mod names;
mod process;
mod thread;

pub use names::ProcessNames;
pub use process::{ProcessClock, TargetProcess};
pub use thread::TargetThread;

use crate::keys::{ProcessKey, ThreadKey};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// A perf record may trail its thread's end by this much. A later one is another thread's.
pub const MAX_RECORD_LAG_NS: u64 = 100_000_000;

/// The processes and threads that a session covers, with those that have ended lately.
#[derive(Default)]
pub struct Tasks {
    pub processes: BTreeMap<ProcessKey, TargetProcess>,
    pub threads: FxHashMap<ThreadKey, Box<TargetThread>>,
    /// The processes that have not ended, by id.
    pub live: BTreeMap<u32, ProcessKey>,
    /// Whether a perf event is known to sample every live thread.
    pub are_all_covered: bool,
    /// The last thread that had each id.
    by_tid: FxHashMap<u32, ThreadKey>,
    last_key: u64,
}

impl Tasks {
    pub fn process(&mut self, key: ProcessKey) -> &mut TargetProcess {
        self.processes.get_mut(&key).expect("a process outlasts its threads")
    }

    pub fn thread(&mut self, key: ThreadKey) -> &mut TargetThread {
        self.threads.get_mut(&key).expect("only ended threads are forgotten")
    }

    pub fn thread_and_process(&mut self, key: ThreadKey) -> Option<(&mut TargetThread, &mut TargetProcess)> {
        let thread = self.threads.get_mut(&key)?;
        let process = self.processes.get_mut(&thread.process)?;
        Some((thread, process))
    }

    /// The number in the key that was given out last, to a process or a thread.
    pub fn last_key(&self) -> u64 {
        self.last_key
    }

    /// The keys of the processes that have not ended, parents first.
    pub fn live_keys(&self) -> Vec<ProcessKey> {
        let mut keys: Vec<_> = self.live.values().copied().collect();
        keys.sort_unstable();
        keys
    }

    /// The processes that have not ended.
    pub fn live_processes(&self) -> impl Iterator<Item = &TargetProcess> {
        self.live.values().map(|key| &self.processes[key])
    }

    /// The keys of the threads that have not ended.
    pub fn live_threads(&self) -> impl Iterator<Item = ThreadKey> {
        self.live_processes().flat_map(|process| process.live_threads.values().copied())
    }

    /// The thread that had these ids at `time_ns`.
    pub fn find(&self, pid: u32, tid: u32, time_ns: u64) -> Option<ThreadKey> {
        let key = *self.by_tid.get(&tid)?;
        let thread = self.threads.get(&key)?;
        let in_time = thread.ended_ns.is_none_or(|ended| time_ns <= ended + MAX_RECORD_LAG_NS);
        (in_time && self.processes.get(&thread.process)?.pid == pid).then_some(key)
    }

    /// Adds a process, and ends any other that had its id.
    pub fn add_process(&mut self, process: TargetProcess) -> ProcessKey {
        self.last_key += 1;
        let key = ProcessKey(self.last_key);
        if let Some(&former) = self.live.get(&process.pid) {
            self.end_process(former, process.clock.polled_ns);
        }
        self.live.insert(process.pid, key);
        self.processes.insert(key, process);
        key
    }

    /// Adds a thread that has used nothing before `time_ns`.
    pub fn add_thread(&mut self, process: ProcessKey, tid: u32, time_ns: u64) -> ThreadKey {
        self.last_key += 1;
        let key = ThreadKey(self.last_key);
        let mut thread = TargetThread { process, tid, first_seen_ns: time_ns, ..TargetThread::default() };
        thread.clock.polled_ns = time_ns;
        let main_thread = self.process(process).main_thread;
        thread.scheduling.cgroup =
            main_thread.and_then(|main| self.threads.get(&main)?.scheduling.cgroup.clone());
        let owner = self.process(process);
        if tid == owner.pid {
            owner.main_thread = Some(key);
        }
        (thread.name, thread.ended_ns) = (owner.name.clone(), owner.ended_ns.map(|ended| ended.max(time_ns)));
        if thread.ended_ns.is_none() {
            owner.live_threads.insert(tid, key);
            owner.stirring_threads.insert(key);
            self.are_all_covered = false;
        }
        self.threads.insert(key, Box::new(thread));
        self.by_tid.insert(tid, key);
        key
    }

    /// Has the next step attend to a thread that may have been dormant.
    pub fn stir(&mut self, key: ThreadKey) {
        if let Some((_, process)) = self.thread_and_process(key).filter(|(it, _)| it.ended_ns.is_none()) {
            process.stirring_threads.insert(key);
        }
    }

    /// Forgets all that was learnt from the stacks of a thread.
    pub fn forget_code(&mut self, key: ThreadKey) {
        let thread = self.thread(key);
        (thread.entry, thread.survey) = Default::default();
        (thread.script_name, thread.has_sought_name) = (None, false);
        self.stir(key);
    }

    /// Makes a live thread the main one of its process, whose id is `pid`.
    pub fn make_main_thread(&mut self, key: ThreadKey, pid: u32) {
        let Some((thread, process)) = self.thread_and_process(key) else { return };
        if process.live_threads.remove(&thread.tid).is_some() {
            process.live_threads.insert(pid, key);
            (thread.tid, process.main_thread) = (pid, Some(key));
            self.by_tid.insert(pid, key);
        }
    }

    /// Ends a thread. The kernel's own record of the time may come after whycpu has noticed.
    pub fn end_thread(&mut self, key: ThreadKey, time_ns: u64) {
        let Some((thread, process)) = self.thread_and_process(key) else { return };
        if thread.ended_ns.is_none() {
            process.live_threads.remove(&thread.tid);
            process.stirring_threads.remove(&key);
        }
        thread.ended_ns = Some(thread.ended_ns.unwrap_or(u64::MAX).min(time_ns).max(thread.first_seen_ns));
    }

    pub fn end_process(&mut self, key: ProcessKey, time_ns: u64) {
        let process = self.process(key);
        process.ended_ns = Some(time_ns);
        let (pid, threads): (u32, Vec<_>) = (process.pid, process.live_threads.values().copied().collect());
        threads.into_iter().for_each(|thread| self.end_thread(thread, time_ns));
        self.live.remove(&pid);
    }

    /// Drops what ended, and what was observed, before `time_ns`.
    pub fn forget(&mut self, time_ns: u64) {
        let is_recent = |ended: Option<u64>| ended.is_none_or(|ended| ended + MAX_RECORD_LAG_NS >= time_ns);
        self.processes.retain(|_, process| is_recent(process.ended_ns));
        self.threads
            .retain(|_, thread| is_recent(thread.ended_ns) && self.processes.contains_key(&thread.process));
        self.by_tid.retain(|_, key| self.threads.contains_key(key));
        self.threads.values_mut().for_each(|thread| thread.clock.usage.forget(time_ns));
        self.processes.values_mut().for_each(|process| process.forget(time_ns));
    }

    /// Drops every id of a function or module, after the recorder has started its names afresh.
    pub fn forget_names(&mut self) {
        self.threads.keys().copied().collect::<Vec<_>>().into_iter().for_each(|key| self.forget_code(key));
        self.processes.values_mut().for_each(|process| process.executable = Default::default());
    }
}
