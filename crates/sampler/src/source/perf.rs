//! Chooses the perf events that cover the target.
//!
//! An event on a thread is inherited by the threads and processes that it starts, and costs a descriptor for
//! each CPU that it covers. Events on whole CPUs cost far fewer, and their timers keep running from one short thread to the
//! next; but they take more rights, and disturb the target's neighbours too.

use crate::error::Refusal;
use crate::keys::ThreadKey;
use crate::scope::refusal_of_all;
use crate::tasks::Tasks;
use std::os::fd::{AsFd, BorrowedFd};
use whycpu_linux::machine::{monotonic_ns, parse_cpu_list, raise_file_limit};
use whycpu_linux::perf::{Collector, Event, MAX_STACK_BYTES, OpenError, RingError, Scope, StackTimer};
use whycpu_linux::process::{Process, State};
use whycpu_linux::usage::own_open_files;
use whycpu_symbols::Registers;

/// Descriptors that are left for the target's files and for /proc.
const SPARE_FILES: u64 = 16;
/// Each event takes over a kilobyte of the kernel's memory. Past this many, only threads that run get any.
const MANY_EVENTS: usize = 32_768;
/// The kernel visits every event of a ring when it announces a record.
const FEW_THREADS: usize = 200;
const MANY_THREADS: usize = 1000;
/// This many threads that ended within a few periods make thread timers unfit.
const MANY_BRIEF_THREADS: u32 = 8;
/// On a larger machine, the neighbours' samples would drown the target's.
const FEW_CPUS: usize = 32;

pub struct Perf {
    pub collector: Collector,
    pub sees_kernel: bool,
    /// Why the last thread that needed an event got none.
    pub refusal: Option<OpenError>,
    pub brief_threads: u32,
    /// Threads born before this may have inherited events that have been closed since.
    pub renewed_ns: u64,
    pub was_denied_whole_cpus: bool,
    on_threads: Vec<ThreadEvents>,
    on_cpus: Option<Vec<Event>>,
    may_widen: bool,
    has_left_out_cpus: bool,
    standing: bool,
    cpus: Vec<u32>,
    /// How many events the threads can have in all.
    room: usize,
}

/// The events of one thread.
struct ThreadEvents {
    thread: ThreadKey,
    events: Vec<Event>,
    /// The CPUs that it was allowed on, if the others were left out to save descriptors.
    only_on: Option<Vec<u32>>,
}

impl Perf {
    pub fn open(period_ns: u64, cpus: &[u32], pids: &[u32], standing: bool) -> Result<Self, Refusal> {
        let timer = |kernel| StackTimer {
            period_ns,
            registers: Registers::PERF_MASK,
            stack_bytes: MAX_STACK_BYTES,
            kernel,
        };
        let sees_kernel = try_on(timer(true), 0).is_ok();
        // A main thread may have ended ahead of the others.
        let refusal =
            |pid| try_on(timer(sees_kernel), pid).err().filter(|&refusal| refusal != OpenError::Gone);
        if let Some(refusal) = refusal_of_all(pids, refusal) {
            return Err(RingError::Open(refusal).into());
        }
        let file_limit = raise_file_limit();
        let collector = Collector::start(timer(sees_kernel), cpus)?;
        let free_files = file_limit.saturating_sub(own_open_files() + SPARE_FILES) as usize;
        if free_files < cpus.len() {
            return Err(RingError::Open(OpenError::TooManyFiles).into());
        }
        Ok(Self {
            collector,
            sees_kernel,
            refusal: None,
            brief_threads: 0,
            renewed_ns: 0,
            was_denied_whole_cpus: false,
            on_threads: Vec::new(),
            on_cpus: None,
            may_widen: true,
            has_left_out_cpus: false,
            standing,
            cpus: cpus.to_vec(),
            room: free_files,
        })
    }

    pub fn readiness(&self) -> BorrowedFd<'_> {
        self.collector.as_fd()
    }

    /// Whether records of other processes than the target's arrive too.
    pub fn sees_everything(&self) -> bool {
        self.on_cpus.is_some()
    }

    pub fn has_work(&self, tasks: &Tasks) -> bool {
        uncovered(tasks).next().is_some()
    }

    /// Whether so many threads end before their first sample that whole CPUs should be sampled instead.
    pub fn misses_brief_threads(&self) -> bool {
        self.brief_threads >= MANY_BRIEF_THREADS && self.may_widen && self.suits_whole_cpus()
    }

    pub fn suits_whole_cpus(&self) -> bool {
        !self.standing && self.cpus.len() <= FEW_CPUS
    }

    /// Whether `threads` more can have events, be they idle or not.
    fn has_ample_room(&self, threads: usize) -> bool {
        self.open_events() + threads * self.cpus.len() <= self.room.min(MANY_EVENTS)
    }

    fn open_events(&self) -> usize {
        self.on_threads.iter().map(|covered| covered.events.len()).sum()
    }

    /// Whether a new thread is sampled wherever it runs by the events that it inherits.
    pub fn covers_new_threads(&self) -> bool {
        !self.has_left_out_cpus
    }

    /// The CPUs that the thread `tid` may run on, unless that is all of them.
    fn allowed_cpus(&self, tid: u32) -> Option<Vec<u32>> {
        let mut allowed = parse_cpu_list(&Process::open(tid).ok()?.thread_status(tid).ok()?.allowed_cpus)?;
        allowed.retain(|cpu| self.cpus.binary_search(cpu).is_ok());
        (1..self.cpus.len()).contains(&allowed.len()).then_some(allowed)
    }

    /// Closes the events of the threads that may now run on CPUs where they have none.
    fn uncover_moved(&mut self, tasks: &mut Tasks) {
        let mut on_threads = std::mem::take(&mut self.on_threads);
        on_threads.retain(|ThreadEvents { thread: key, only_on, .. }| {
            let thread = tasks
                .threads
                .get_mut(key)
                .filter(|thread| thread.clock.is_active && thread.ended_ns.is_none());
            let Some((thread, only_on)) = thread.zip(only_on.as_ref()) else { return true };
            let allowed = self.allowed_cpus(thread.tid);
            thread.is_covered = allowed.is_some_and(|now| now.iter().all(|cpu| only_on.contains(cpu)));
            thread.is_covered
        });
        self.on_threads = on_threads;
    }

    pub fn cover(&mut self, tasks: &mut Tasks) {
        if self.has_left_out_cpus {
            tasks.are_all_covered = false;
            self.uncover_moved(tasks);
        }
        let mut wanted: Vec<ThreadKey> = uncovered(tasks).collect();
        tasks.are_all_covered = wanted.is_empty() && self.refusal.is_none();
        let all_fit = self.has_ample_room(wanted.len());
        if !all_fit || (wanted.len() > MANY_THREADS && !self.standing) {
            self.widen();
        }
        if self.sees_everything() {
            return wanted.into_iter().for_each(|key| tasks.thread(key).is_covered = true);
        }
        if !all_fit {
            wanted.retain(|key| {
                tasks.threads[key].clock.is_active || tasks.threads[key].state == Some(State::Running)
            });
        }
        let mut free = self.room.saturating_sub(self.open_events());
        for key in wanted {
            let thread = tasks.thread(key);
            let only_on = (!all_fit && free > 0).then(|| self.allowed_cpus(thread.tid)).flatten();
            let cpus = only_on.as_ref().unwrap_or(&self.cpus);
            let opened = match cpus.len() <= free {
                true => self.collector.sample_on(Some(thread.tid), cpus),
                false => Err(OpenError::TooManyFiles),
            };
            match opened {
                Ok(events) => {
                    free -= events.len();
                    self.has_left_out_cpus |= only_on.is_some();
                    self.on_threads.push(ThreadEvents { thread: key, events, only_on });
                    thread.is_covered = true;
                }
                Err(OpenError::Gone) => {}
                Err(refusal) => {
                    self.refusal = Some(refusal);
                    thread.is_refused = refusal != OpenError::TooManyFiles;
                }
            }
        }
    }

    /// Replaces the events by ones that hand over each sample at once, if they are few.
    pub fn hasten(&mut self, tasks: &mut Tasks) {
        if self.collector.is_hasty() {
            return;
        }
        let threads: Vec<ThreadKey> = tasks.live_threads().collect();
        if self.sees_everything() {
            self.collector.hasten();
            self.on_cpus = self.collector.sample(None).ok().or(self.on_cpus.take());
        } else if threads.len() <= FEW_THREADS && self.has_ample_room(threads.len()) {
            self.collector.hasten();
            let replaced = std::mem::take(&mut self.on_threads);
            threads.into_iter().for_each(|key| tasks.thread(key).is_covered = false);
            tasks.are_all_covered = false;
            self.cover(tasks);
            self.renewed_ns = monotonic_ns();
            drop(replaced);
        }
    }

    /// Moves to events on whole CPUs, if that is allowed.
    pub fn widen(&mut self) {
        if std::mem::take(&mut self.may_widen) {
            let opened = self.collector.sample(None);
            self.was_denied_whole_cpus = opened.as_ref().is_err_and(|refusal| refusal.is_permission());
            self.on_cpus = opened.ok();
            if self.sees_everything() {
                self.on_threads.clear();
            }
        }
    }

    pub fn release_spent(&mut self, tasks: &Tasks) {
        // Closing an event also stops the sampling of the threads that inherited it, so an ended thread's is kept until they have ended too.
        self.on_threads
            .retain(|it| tasks.threads.contains_key(&it.thread) || !it.events.iter().all(Event::is_spent));
    }
}

fn uncovered(tasks: &Tasks) -> impl Iterator<Item = ThreadKey> {
    tasks
        .live_threads()
        .take_while(|_| !tasks.are_all_covered)
        .filter(|key| !tasks.threads[key].is_covered && !tasks.threads[key].is_refused)
}

fn try_on(timer: StackTimer, tid: u32) -> Result<(), OpenError> {
    let mut attributes = timer.attributes();
    attributes.set_disabled(1);
    Event::open(&attributes, Scope::Thread { tid, cpu: None }, None).map(drop)
}
