//! Where threads wait when they are off the CPU, and for what.
//!
//! /proc tells where a blocked thread's stack begins, and that stack stands still. So a *look* at a thread needs no
//! stop, and the target pays nothing for each of its context switches, as it would if the kernel recorded them.

mod calls;
mod goroutines;
mod history;
mod locks;
mod outside;
mod peers;
mod reason;
mod schedule;
mod stack;
mod threads;
mod upstreams;

pub use history::WaitHistory;
#[cfg(test)]
pub use reason::OtherProcess;
pub use reason::{Blocker, Holder, Lock, LockId, Reason, Transfer};
pub use stack::WaitStack;
pub use upstreams::SilentUpstream;

use crate::code::release_pages_if_slow;
use crate::keys::{ProcessKey, ThreadKey};
use crate::stacks::Recorder;
use crate::tasks::{TargetProcess, Tasks};
use goroutines::{Goroutines, Sweep};
use history::{LONG_WAIT_NS, Wait};
use rustc_hash::FxHashMap;
use schedule::{Pace, Queue, Schedule, Subject};
use std::collections::VecDeque;
use threads::{Look, Lookout, ThreadWaits};
use whycpu_linux::machine::{current_cpu, forgo_timer_slack, monotonic_ns};
use whycpu_linux::process::Process;
use whycpu_linux::usage::{cpu_ns, own_thread_ns};

/// The time that one step may spend on threads that have had no look yet, and one sweep on goroutines.
const FIRST_LOOKS_NS: u64 = 15_000_000;
/// This many of those threads get their look whatever it costs, as the first ones read whole tables of names.
const FEWEST_FIRST_LOOKS: usize = 8;
/// More threads than this that appear at once are a crowd.
const FEW_THREADS: usize = 64;
/// The CPU time that the last looks before a profile may take.
const LAST_LOOKS_NS: u64 = 5_000_000;
/// Looks are paid for after this long at the latest.
const LONGEST_ROUND_NS: u64 = 1_000_000;
/// A round that costs more has read tables of names, which is done once, or has swept goroutines, which paces itself.
const MOST_CHARGED_NS: u64 = 3_000_000;
const LONGEST_SWEEP_INTERVAL_NS: u64 = 1_000_000_000;
/// About what it costs to be woken for a round.
const WAKING_NS: u64 = 15_000;
/// A round that begins later than this has had to wait for its CPU.
const LATE_NS: u64 = 200_000;
/// A thread's looks are put off for no longer than this.
const LONGEST_DEFERRAL_NS: u64 = 50_000_000;

/// Records the waits of all threads and goroutines of a session.
pub struct WaitSampler {
    threads: FxHashMap<ThreadKey, Box<ThreadWaits>>,
    /// For each process, the entry point of the program that was examined, and its goroutines if it is one in Go.
    goroutines: FxHashMap<ProcessKey, (Option<u64>, Option<Goroutines>)>,
    /// The servers that event loops were found waiting for, at the end of the last profile.
    pub silent_upstreams: Vec<SilentUpstream>,
    schedule: Schedule,
    /// The threads that wait for their first look, each with how long it is presumed to have been as it is.
    backlog: VecDeque<(ThreadKey, u64)>,
    /// The last key of the table of tasks that has been taken in.
    last_key: u64,
    lookout: Lookout,
}

/// What looks read and add to.
pub struct Surroundings<'a> {
    pub tasks: &'a mut Tasks,
    pub recorder: &'a mut Recorder,
    /// The start of the measurement.
    pub zero_ns: u64,
}

/// The process of the last look, which is mostly that of the next.
struct Opened {
    key: ProcessKey,
    /// Its CPU time, and when that was read.
    cpu_ns: Option<u64>,
    read_ns: u64,
    handle: Option<Process>,
}

impl Opened {
    fn new(key: ProcessKey, process: &TargetProcess) -> Self {
        let (cpu_ns, read_ns) = if process.is_crowded() {
            (Some(process.clock.reading.cpu_ns), process.clock.polled_ns)
        } else {
            (cpu_ns(process.pid), monotonic_ns())
        };
        Self { key, cpu_ns, read_ns, handle: None }
    }
}

impl WaitSampler {
    pub fn new(is_standing: bool) -> Self {
        // A timer that may be late is fired along with the target's own, just as a wait ends.
        forgo_timer_slack();
        Self {
            threads: FxHashMap::default(),
            goroutines: FxHashMap::default(),
            silent_upstreams: Vec::new(),
            schedule: Schedule::new(if is_standing { Pace::STANDING } else { Pace::BRIEF }),
            backlog: VecDeque::new(),
            last_key: 0,
            lookout: Lookout::default(),
        }
    }

    /// When [`Self::look_at_due`] next has something to do.
    pub fn next_ns(&self) -> Option<u64> {
        self.schedule.quick.next_ns()
    }

    pub fn history(&self, thread: ThreadKey) -> Option<&WaitHistory> {
        self.threads.get(&thread).map(|waits| &waits.history)
    }

    /// Whether whycpu lacks the right to see where `thread` is blocked.
    pub fn is_denied(&self, thread: ThreadKey) -> bool {
        self.threads.get(&thread).is_some_and(|waits| waits.is_denied)
    }

    /// How many threads have had no look yet, for lack of time.
    pub fn backlog(&self) -> usize {
        self.backlog.len()
    }

    /// The goroutines of `process` that have been seen parked, in the order of their ids.
    pub fn goroutines(&self, process: ProcessKey) -> Vec<(u64, &WaitHistory)> {
        let all = self.goroutines_of(process).into_iter().flat_map(|goroutines| &goroutines.waits);
        let mut all: Vec<_> = all.map(|(&id, waits)| (id, &waits.history)).collect();
        all.sort_unstable_by_key(|&(id, _)| id);
        all
    }

    /// Whether `process` has more goroutines than there was time for.
    pub fn misses_goroutines(&self, process: ProcessKey) -> bool {
        self.goroutines_of(process).is_some_and(|goroutines| goroutines.is_partial)
    }

    fn goroutines_of(&self, process: ProcessKey) -> Option<&Goroutines> {
        self.goroutines.get(&process)?.1.as_ref()
    }

    /// Takes the quick looks that are due.
    pub fn look_at_due(&mut self, around: &mut Surroundings) {
        let is_start = self.last_key == 0;
        self.enroll(around.tasks);
        if is_start && self.backlog.len() <= FEW_THREADS {
            self.work_off_backlog(around);
        }
        // Those that are nearly due come along, which saves being woken again.
        let horizon_ns = monotonic_ns() + self.schedule.pace.shortest_interval_ns / 3;
        self.round(around, |schedule| &mut schedule.quick, horizon_ns);
    }

    /// Takes the looks that go with a step of the session.
    pub fn step(&mut self, around: &mut Surroundings) {
        self.enroll(around.tasks);
        self.schedule.waiters = self.threads.len();
        self.find_goroutines(around);
        self.work_off_backlog(around);
        let now = monotonic_ns();
        while self.round(around, |schedule| &mut schedule.slow, now) && monotonic_ns() < now + FIRST_LOOKS_NS
        {
        }
    }

    /// Looks again at the threads whose waits may earn a finding, and have yet to be seen to last.
    pub fn confirm(&mut self, around: &mut Surroundings) {
        let is_doubtful = |wait: &Wait| match wait.reason {
            Reason::Lock(_) | Reason::Blocked(_) => !wait.is_long(),
            _ => wait.reason.is_open(),
        };
        let doubtful =
            self.threads.iter().filter(|(_, waits)| waits.history.current().is_some_and(is_doubtful));
        let doubtful: Vec<ThreadKey> = doubtful.map(|(&key, _)| key).collect();
        around.recorder.namer.start_batch();
        let (has_time, mut opened) = (peers::budget(LAST_LOOKS_NS), None);
        for (_, key) in doubtful
            .into_iter()
            .enumerate()
            .take_while(|&(looks, _)| looks < FEWEST_FIRST_LOOKS || has_time())
        {
            self.look_at_thread(around, key, &mut opened);
        }
    }

    /// Brings [`Self::silent_upstreams`] up to date.
    pub fn find_silent_upstreams(&mut self, tasks: &Tasks) {
        let waits_for_work = |key: &ThreadKey| {
            let last =
                self.threads.get(key).and_then(|waits| waits.history.during(&(0..u64::MAX)).next_back());
            last.is_some_and(|(wait, _)| matches!(wait.reason, Reason::Work | Reason::AnyDescriptor))
        };
        let servers =
            tasks.live_processes().filter(|process| process.live_threads.values().any(waits_for_work));
        self.silent_upstreams = upstreams::find(&mut self.lookout.peers, servers);
    }

    /// Looks at each of `threads` at once, whatever it costs.
    pub fn look_at_each(&mut self, around: &mut Surroundings, threads: &[ThreadKey]) {
        self.enroll(around.tasks);
        self.backlog.clear();
        around.recorder.namer.start_batch();
        let mut opened = None;
        threads.iter().for_each(|&key| _ = self.look_at_thread(around, key, &mut opened));
    }

    /// Looks at every goroutine, and again at the threads that wait for locks, which proves a deadlock.
    pub fn complete_dump(&mut self, around: &mut Surroundings) {
        self.find_goroutines(around);
        around.tasks.live_keys().into_iter().for_each(|key| _ = self.sweep(around, key, u64::MAX));
        let is_locked_out = |waits: &ThreadWaits| {
            waits.history.current().is_some_and(|it| matches!(it.reason, Reason::Lock(_)))
        };
        let threads: Vec<_> =
            self.threads.iter().filter(|(_, waits)| is_locked_out(waits)).map(|(&key, _)| key).collect();
        self.look_at_each(around, &threads);
    }

    /// Drops what happened before `time_ns`.
    pub fn forget(&mut self, tasks: &Tasks, time_ns: u64) {
        self.threads.retain(|key, _| tasks.threads.contains_key(key));
        self.threads.values_mut().for_each(|waits| _ = waits.history.forget(time_ns));
        self.goroutines.retain(|key, _| tasks.processes.contains_key(key));
        for goroutines in self.goroutines.values_mut().filter_map(|(_, goroutines)| goroutines.as_mut()) {
            goroutines.waits.retain(|_, waits| waits.history.forget(time_ns));
        }
        self.lookout.stacks.release_unused();
        self.lookout.peers.release_unused();
        self.lookout.locks.retain(|pid| tasks.live.contains_key(&pid));
    }

    /// Takes in the threads that have joined the table of tasks.
    fn enroll(&mut self, tasks: &Tasks) {
        let is_start = self.last_key == 0;
        let keys = std::mem::replace(&mut self.last_key, tasks.last_key()) + 1..=tasks.last_key();
        let (are_many, now) = (keys.clone().count() > FEW_THREADS, monotonic_ns());
        for (&key, thread) in keys.filter_map(|key| tasks.threads.get_key_value(&ThreadKey(key))) {
            if thread.ended_ns.is_some() {
                continue;
            }
            let waits = self.threads.entry(key).or_default();
            waits.history = WaitHistory::starting_at(thread.first_seen_ns);
            waits.known_turns = Some(thread.clock.reading.slices).filter(|&turns| are_many && turns > 0);
            if are_many || is_start {
                // Most of a crowd are idle. One that is not shows that at its second look.
                self.backlog.push_back((key, if are_many { u64::MAX } else { 0 }));
            } else {
                self.schedule.plan(Subject::Thread(key), now, 0, 0);
            }
        }
    }

    /// Starts on the goroutines of each process that has been found to run a Go program.
    fn find_goroutines(&mut self, around: &Surroundings) {
        for key in around.tasks.live_keys() {
            let process = &around.tasks.processes[&key];
            let program = process.executable.entry_point;
            if program.is_some()
                && self.goroutines.get(&key).is_none_or(|(known, _)| *known != program.map(|it| it.0))
            {
                let executable = process.space.mappings.executable(&around.recorder.namer.images);
                let found = executable.and_then(|(image, bias)| Goroutines::of(image, bias));
                if found.is_some() {
                    self.schedule.plan(Subject::Goroutines(key), monotonic_ns(), 0, 0);
                }
                self.goroutines.insert(key, (program.map(|it| it.0), found));
            }
        }
    }

    fn work_off_backlog(&mut self, around: &mut Surroundings) {
        around.recorder.namer.start_batch();
        let (deadline_ns, mut opened, mut looks) = (own_thread_ns() + FIRST_LOOKS_NS, None, 0usize);
        while (looks == 0 || !looks.is_multiple_of(FEWEST_FIRST_LOOKS) || own_thread_ns() < deadline_ns)
            && let Some((key, steady_ns)) = self.backlog.pop_front()
        {
            looks += 1;
            if self.look_at_thread(around, key, &mut opened) {
                self.schedule.plan(Subject::Thread(key), monotonic_ns(), steady_ns, 0);
            }
        }
    }

    /// Takes looks of one `queue` that are due by `horizon_ns`, and tells whether there were any.
    fn round(
        &mut self,
        around: &mut Surroundings,
        queue: fn(&mut Schedule) -> &mut Queue,
        horizon_ns: u64,
    ) -> bool {
        let Some(due_ns) = queue(&mut self.schedule).next_ns().filter(|&next| next <= horizon_ns) else {
            return false;
        };
        around.recorder.namer.start_batch();
        let (began_ns, own_ns, pace, mut opened) =
            (monotonic_ns(), own_thread_ns(), self.schedule.pace, None);
        while monotonic_ns() < began_ns + LONGEST_ROUND_NS
            && let Some(subject) = queue(&mut self.schedule).pop(horizon_ns)
        {
            let next = match subject {
                Subject::Thread(key)
                    if began_ns > due_ns + LATE_NS && self.may_have_made_way(around.tasks, key) =>
                {
                    Some((0, 0))
                }
                Subject::Thread(key) => self.look_at_thread(around, key, &mut opened).then(|| {
                    let history = &self.threads[&key].history;
                    (history.steady_ns(), 0)
                }),
                Subject::Goroutines(key) => self.sweep(around, key, own_ns + FIRST_LOOKS_NS).map(|cost_ns| {
                    // Sweeps leave half of the budget to the threads.
                    (0, (2 * cost_ns * pace.cpu_share_divisor).min(LONGEST_SWEEP_INTERVAL_NS))
                }),
            };
            next.into_iter().for_each(|(steady_ns, least_ns)| {
                self.schedule.plan(subject, monotonic_ns(), steady_ns, least_ns)
            });
        }
        queue(&mut self.schedule).charge(
            pace,
            began_ns,
            own_thread_ns().saturating_sub(own_ns).min(MOST_CHARGED_NS) + WAKING_NS,
        );
        true
    }

    /// Whether whycpu may have got its CPU from a restless thread. A look would then find each of that one's waits at
    /// its start, and so count waits instead of timing them.
    fn may_have_made_way(&self, tasks: &Tasks, key: ThreadKey) -> bool {
        let is_restless = |history: &WaitHistory| {
            let is_fresh = |looked_ns| monotonic_ns() < looked_ns + LONGEST_DEFERRAL_NS;
            history.steady_ns() < LONG_WAIT_NS && history.looked_ns().is_some_and(is_fresh)
        };
        let thread = tasks.threads.get(&key).filter(|_| self.history(key).is_some_and(is_restless));
        let stat = thread.and_then(|it| Process::open(it.tid).ok()?.thread_stat(it.tid).ok());
        stat.is_some_and(|stat| Some(stat.cpu) == current_cpu())
    }

    /// Looks at a thread, and tells whether it is still there.
    fn look_at_thread(
        &mut self,
        around: &mut Surroundings,
        key: ThreadKey,
        opened: &mut Option<Opened>,
    ) -> bool {
        let Surroundings { tasks, recorder, .. } = around;
        let Some((thread, waits)) = tasks.threads.get(&key).zip(self.threads.get_mut(&key)) else {
            return false;
        };
        if let Some(ended_ns) = thread.ended_ns {
            waits.history.record(ended_ns, None);
            return false;
        }
        let (process, tid) = (&tasks.processes[&thread.process], thread.tid);
        if process.awaits_exec {
            waits.history.record(monotonic_ns(), None);
            return true;
        }
        opened.take_if(|opened| opened.key != thread.process);
        let opened = opened.get_or_insert_with(|| Opened::new(thread.process, process));
        let has_run = std::mem::replace(&mut waits.process_cpu_ns, opened.cpu_ns) != opened.cpu_ns
            || opened.cpu_ns.is_none();
        let is_settled = |wait: &Wait| {
            !wait.reason.is_open()
                && !matches!(wait.reason, Reason::Lock(_))
                && wait.seen.end < opened.read_ns
        };
        if !has_run && waits.history.current().is_some_and(is_settled) {
            waits.history.prolong(opened.read_ns);
            return true;
        }
        opened.handle = opened.handle.take().or_else(|| process.open());
        if let Some(process) = &opened.handle {
            let mut look = Look { lookout: &mut self.lookout, tasks, recorder, process, key, tid, waits };
            release_pages_if_slow(|| look.take());
        }
        true
    }

    /// Looks at the goroutines of a process, and tells what the next look will cost, unless there are none.
    /// The first look reads tables of names, and so is no guide to that.
    fn sweep(&mut self, around: &mut Surroundings, key: ProcessKey, deadline_ns: u64) -> Option<u64> {
        let goroutines = self.goroutines.get_mut(&key)?.1.as_mut()?;
        let own_ns = own_thread_ns();
        let process = around.tasks.processes.get(&key).filter(|it| it.ended_ns.is_none())?.open()?;
        let (tasks, recorder) = (&mut *around.tasks, &mut *around.recorder);
        let mut sweep = Sweep { lookout: &mut self.lookout, tasks, recorder, process: &process, key };
        let is_first = !goroutines.has_been_swept();
        goroutines.sweep(&mut sweep, around.zero_ns, deadline_ns);
        Some(if is_first { 0 } else { own_thread_ns().saturating_sub(own_ns) })
    }
}
