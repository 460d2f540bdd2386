//! The processes and threads of a session. Ids get reused, so each has a key of its own.

use crate::code::{Entry, GilLooks, Space};
use crate::observe::{Gauges, Look};
use crate::series::{Series, Times};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::rc::Rc;
use whycpu_linux::cgroup::Cgroup;
use whycpu_linux::process::{Identity, Process, Stat, State};
use whycpu_profile::{Function, Id, Module};

/// A record may trail its thread's end by this much. A later one is another thread's.
pub const STRAGGLER_NS: u64 = 100_000_000;

/// Keys rise in the order of discovery, so a parent's comes before its child's.
pub type Key = u64;

/// A process of the target.
#[derive(Default)]
pub struct Member {
    pub pid: u32,
    /// `None` if it was gone before whycpu heard of it.
    pub started_ns: Option<u64>,
    pub parent: Option<Key>,
    pub name: String,
    /// `None` for one that was born during the session, whose parent answers for it.
    pub user: Option<u32>,
    pub executable: Option<Id<Module>>,
    /// The executable's `main` if it has that name, and its entry point.
    pub main_entry: Option<(Option<Id<Function>>, u64)>,
    /// Where its other threads begin, if its runtime starts them without the C library.
    pub runtime_entry: Option<Id<Function>>,
    pub ended_ns: Option<u64>,
    /// The threads that have not ended, by id.
    pub live: BTreeMap<u32, Key>,
    pub main_thread: Option<Key>,
    pub space: Space,
    pub gauges: Gauges,
    pub gil: GilLooks,
    /// Its times when last read, and those of the children that it had waited for.
    pub reading: Times,
    pub children: Times,
    pub polled_ns: u64,
    pub usage: Series,
    /// CPU time that none of its threads has been charged yet, and since when there has been some.
    pub unexplained_ns: i64,
    pub explained_at_ns: u64,
    /// Where the next look through its quiet threads starts.
    pub sweep_from: u32,
    /// Changes with each `exec`, as the stack moves.
    pub stack_start: u64,
    /// Whether it is still the fork of whycpu that is about to become the command.
    pub awaits_exec: bool,
}

impl Member {
    pub fn identity(&self) -> Option<Identity> {
        Some(Identity { pid: self.pid, started_ns: self.started_ns? })
    }

    /// Forgets the program that it ran before an `exec`.
    pub fn replace_program(&mut self, space: Space) {
        (self.space, self.awaits_exec, self.main_entry) = (space, false, None);
        self.gauges.detach();
    }

    /// No handle is kept, so that any number of processes fit under a small limit on files.
    pub fn open(&self) -> Option<Process> {
        self.identity()?.open()
    }
}

/// A thread of the target.
#[derive(Default)]
pub struct Thread {
    pub member: Key,
    pub tid: u32,
    pub name: String,
    pub first_seen_ns: u64,
    pub ended_ns: Option<u64>,
    pub entry: Entry,
    /// Its ticks when /proc first listed it.
    pub listed: Times,
    /// Its times when last read.
    pub reading: Times,
    pub polled_ns: u64,
    pub usage: Series,
    pub samples_since_poll: u32,
    /// Whether it used CPU before the last reading, and so is read again in the next step.
    pub is_active: bool,
    /// Whether a perf event samples it.
    pub is_covered: bool,
    /// Whether the kernel has refused one for good.
    pub is_refused: bool,
    pub state: Option<State>,
    pub policy: i32,
    pub nice: i32,
    pub cgroup: Option<Rc<Cgroup>>,
    pub look: Look,
    /// Its registers in its last sample.
    pub registers: Vec<u64>,
}

impl Thread {
    /// Forgets all that was learnt from its code.
    pub fn start_afresh(&mut self) {
        (self.entry, self.look) = Default::default();
    }

    pub fn note(&mut self, stat: Stat) {
        (self.name, self.state) = (stat.name, Some(stat.state));
        (self.policy, self.nice) = (stat.policy, stat.nice);
    }
}

#[derive(Default)]
pub struct Tasks {
    pub members: BTreeMap<Key, Member>,
    pub threads: FxHashMap<Key, Thread>,
    /// The members that have not ended, by id.
    pub live: BTreeMap<u32, Key>,
    by_tid: FxHashMap<u32, Key>,
    next_key: Key,
}

impl Tasks {
    pub fn member(&mut self, key: Key) -> &mut Member {
        self.members.get_mut(&key).expect("a member outlasts its threads")
    }

    pub fn thread(&mut self, key: Key) -> &mut Thread {
        self.threads.get_mut(&key).expect("only ended threads are forgotten")
    }

    /// A thread and its process.
    pub fn both(&mut self, key: Key) -> Option<(&mut Thread, &mut Member)> {
        let thread = self.threads.get_mut(&key)?;
        let member = self.members.get_mut(&thread.member)?;
        Some((thread, member))
    }

    /// The live members, parents first.
    pub fn live_keys(&self) -> Vec<Key> {
        let mut keys: Vec<Key> = self.live.values().copied().collect();
        keys.sort_unstable();
        keys
    }

    /// The thread that had these ids at `time_ns`.
    pub fn find(&self, pid: u32, tid: u32, time_ns: u64) -> Option<Key> {
        let key = *self.by_tid.get(&tid)?;
        let thread = self.threads.get(&key)?;
        let in_time = thread.ended_ns.is_none_or(|ended| time_ns <= ended + STRAGGLER_NS);
        (in_time && self.members.get(&thread.member)?.pid == pid).then_some(key)
    }

    pub fn add_member(&mut self, member: Member) -> Key {
        self.next_key += 1;
        if let Some(&former) = self.live.get(&member.pid) {
            self.end_member(former, member.polled_ns);
        }
        self.live.insert(member.pid, self.next_key);
        self.members.insert(self.next_key, member);
        self.next_key
    }

    /// Adds a thread that has used nothing before `time_ns`.
    pub fn add_thread(&mut self, member: Key, tid: u32, time_ns: u64) -> Key {
        self.next_key += 1;
        let key = self.next_key;
        let main_thread = self.member(member).main_thread;
        let cgroup = main_thread.and_then(|main| self.threads.get(&main)?.cgroup.clone());
        let owner = self.member(member);
        if tid == owner.pid {
            owner.main_thread = Some(key);
        }
        let (name, ended_ns) = (owner.name.clone(), owner.ended_ns.map(|ended| ended.max(time_ns)));
        if ended_ns.is_none() {
            owner.live.insert(tid, key);
        }
        let thread = Thread {
            member,
            tid,
            name,
            first_seen_ns: time_ns,
            polled_ns: time_ns,
            ended_ns,
            cgroup,
            ..Thread::default()
        };
        self.threads.insert(key, thread);
        self.by_tid.insert(tid, key);
        key
    }

    /// Makes a live thread the main one of its process, whose id is `pid`.
    pub fn renumber(&mut self, key: Key, pid: u32) {
        let Some((thread, member)) = self.both(key) else { return };
        if member.live.remove(&thread.tid).is_some() {
            member.live.insert(pid, key);
            (thread.tid, member.main_thread) = (pid, Some(key));
            self.by_tid.insert(pid, key);
        }
    }

    /// Ends a thread. The kernel's own record of the time may come after whycpu has noticed.
    pub fn end_thread(&mut self, key: Key, time_ns: u64) {
        let Some((thread, member)) = self.both(key) else { return };
        if thread.ended_ns.is_none() {
            member.live.remove(&thread.tid);
        }
        thread.ended_ns = Some(thread.ended_ns.unwrap_or(u64::MAX).min(time_ns).max(thread.first_seen_ns));
    }

    pub fn end_member(&mut self, key: Key, time_ns: u64) {
        let member = self.member(key);
        member.ended_ns = Some(time_ns);
        let (pid, threads): (u32, Vec<Key>) = (member.pid, member.live.values().copied().collect());
        threads.into_iter().for_each(|thread| self.end_thread(thread, time_ns));
        self.live.remove(&pid);
    }

    /// Drops what ended, and what was used, before `time_ns`.
    pub fn forget(&mut self, time_ns: u64) {
        let is_recent = |ended: Option<u64>| ended.is_none_or(|ended| ended + STRAGGLER_NS >= time_ns);
        self.members.retain(|_, member| is_recent(member.ended_ns));
        self.threads
            .retain(|_, thread| is_recent(thread.ended_ns) && self.members.contains_key(&thread.member));
        self.by_tid.retain(|_, key| self.threads.contains_key(key));
        self.threads.values_mut().for_each(|thread| thread.usage.forget(time_ns));
        for member in self.members.values_mut() {
            member.usage.forget(time_ns);
            member.gauges.forget(time_ns);
            member.gil.forget(time_ns);
            member.space.generated.iter_mut().for_each(|generated| generated.forget(time_ns));
        }
    }
}
