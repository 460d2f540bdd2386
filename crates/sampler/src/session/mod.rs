//! One measurement in progress.

mod dump;
mod trigger;

pub use trigger::{Condition, Trigger};

use crate::error::Error;
use crate::observe::{Steps, Tracker, read_names, survey};
use crate::options::Options;
use crate::report::Extract;
use crate::scope::{self, Scope};
use crate::source::Source;
use crate::stacks::Recorder;
use crate::waiting::{Surroundings, WaitSampler};
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};
use whycpu_linux::machine::{monotonic_ns, online_cpus};
use whycpu_linux::process::Identity;
use whycpu_linux::signals::{Interrupts, Wake};
use whycpu_os::mapped;
use whycpu_profile::{Corrections, Kind, Profile, Sampler};

/// Samples wait no longer than this, so that a brief process is still there when its files are opened.
const BATCH_NS: u64 = 25_000_000;

/// Why [`Session::run_until`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// The time has come.
    Deadline,
    /// The user interrupted whycpu.
    Interrupted,
    /// The caller's descriptor with this index is ready.
    Ready(usize),
    /// Every process of the target has ended.
    Gone,
}

/// One measurement in progress. Times in its interface count from its start; those inside are monotonic.
pub struct Session {
    /// Which code the user takes for the application's. Findings go by it, and profiles hold it.
    pub corrections: Corrections,
    is_standing: bool,
    /// Takes the samples.
    source: Source,
    /// Names and keeps them.
    recorder: Recorder,
    /// Knows the processes and threads, and their CPU times.
    tracker: Tracker,
    steps: Steps,
    /// Records where threads wait.
    waits: WaitSampler,
}

impl Session {
    /// Starts to sample. The calling thread must outlive the session.
    ///
    /// # Errors
    /// The target is missing or out of reach, or the sampler that `options` insist on is refused.
    pub fn start(scope: Scope, options: Options) -> Result<Self, Error> {
        let pids = scope.first_pids(options.standing)?;
        if options.sampler != Some(Sampler::Proc) {
            scope::check(&pids)?;
        }
        let cpus = online_cpus()?;
        let source = Source::open(&options, &cpus, &pids)?;
        let mut session = Self {
            corrections: Corrections::default(),
            is_standing: options.standing,
            tracker: Tracker::new(scope, cpus.len() as u32, source.sampler() == Sampler::Perf),
            source,
            recorder: Recorder::new(),
            steps: Steps::new(options.step),
            waits: WaitSampler::new(options.standing),
        };
        pids.into_iter().for_each(|pid| session.tracker.admit_tree(pid));
        if options.sampler != Some(Sampler::Proc) {
            session.cover();
            // Threads and children may have been born meanwhile, to a parent that had no event yet.
            session.tracker.rescan();
            session.cover();
        }
        // Attaching to thousands of threads takes a while, and the measurement starts after it.
        session.tracker.start_measuring();
        session.add_checkpoint();
        Ok(session)
    }

    /// The time since the start.
    pub fn elapsed_ns(&self) -> u64 {
        monotonic_ns() - self.tracker.zero_ns
    }

    /// The time of the last reading of the target's CPU times.
    pub fn read_at_ns(&self) -> u64 {
        self.last_step_ns() - self.tracker.zero_ns
    }

    /// When the next reading is due.
    pub fn next_step_ns(&self) -> u64 {
        (self.read_at_ns() / self.steps.length_ns + 1) * self.steps.length_ns
    }

    /// The sampler in use.
    pub fn sampler(&self) -> Sampler {
        self.source.sampler()
    }

    /// Why a better sampler is not in use, and what is missing therefore.
    pub fn shortcoming(&self) -> Option<String> {
        self.source.shortcoming()
    }

    /// The id of the process that was covered first.
    pub fn first_pid(&self) -> Option<u32> {
        self.tracker.tasks.processes.values().next().map(|process| process.pid)
    }

    /// Measures until `deadline_ns` after the start, or until something else needs the caller's attention.
    ///
    /// # Errors
    /// The kernel refuses to wait.
    pub fn run_until(
        &mut self,
        interrupts: &Interrupts,
        sources: &[BorrowedFd],
        deadline_ns: Option<u64>,
    ) -> Result<Pause, Error> {
        let mut taken_ns = self.elapsed_ns();
        loop {
            if self.elapsed_ns() >= self.next_step_ns() {
                self.step(false);
            }
            self.with_waits(WaitSampler::look_at_due);
            if self.tracker.is_target_gone(self.is_standing) {
                return Ok(Pause::Gone);
            }
            let elapsed = self.elapsed_ns();
            if deadline_ns.is_some_and(|deadline| elapsed >= deadline) {
                return Ok(Pause::Deadline);
            }
            let batch_ns =
                (self.is_sampling() || elapsed < self.steps.length_ns).then_some(taken_ns + BATCH_NS);
            let look_ns = self.waits.next_ns().map(|next| next.saturating_sub(self.tracker.zero_ns));
            let wake_ns =
                deadline_ns.into_iter().chain(batch_ns).chain(look_ns).fold(self.next_step_ns(), u64::min);
            let wake = Instant::now() + Duration::from_nanos(wake_ns.saturating_sub(elapsed));
            let all: Vec<_> = sources.iter().copied().chain(self.source.readiness()).collect();
            match interrupts.wait(&all, Some(wake))? {
                Wake::Interrupted => return Ok(Pause::Interrupted),
                Wake::Ready(index) if index < sources.len() => return Ok(Pause::Ready(index)),
                Wake::Deadline if look_ns == Some(wake_ns) && self.elapsed_ns() < taken_ns + BATCH_NS => {}
                Wake::Ready(_) | Wake::Deadline => {
                    self.take_records();
                    taken_ns = self.elapsed_ns();
                }
            }
        }
    }

    /// The profile of the time from `since_ns` until now. The session goes on.
    pub fn profile(&mut self, since_ns: u64) -> Profile {
        self.profile_of(since_ns, None)
    }

    /// The profile from `since_ns` until now of the processes that met `trigger`, with the trigger's time in it.
    pub fn profile_around(&mut self, since_ns: u64, trigger: &Trigger) -> Profile {
        let mut profile = self.profile_of(since_ns, Some(trigger));
        profile.run.kind = Kind::Watch;
        profile
    }

    /// Whether the window that ends with the last reading meets `condition`. Under [`Scope::Busy`] each
    /// process counts alone, unless it is `excused`; otherwise the whole target counts as one.
    pub fn check(&self, condition: Condition, excused: impl Fn(Identity) -> bool) -> Option<Trigger> {
        condition.check(&self.tracker, self.read_at_ns(), excused)
    }

    /// Drops what happened before `before_ns`, which keeps a standing session's memory flat.
    pub fn forget(&mut self, before_ns: u64) {
        let time_ns = self.tracker.zero_ns + before_ns;
        self.tracker.forget(time_ns);
        self.recorder.forget(time_ns);
        self.steps.forget(time_ns);
        self.waits.forget(&self.tracker.tasks, time_ns);
        self.source.release_spent(&self.tracker.tasks);
        if self.recorder.restart_if_bloated() {
            self.tracker.tasks.forget_names();
            self.waits = WaitSampler::new(self.is_standing);
        }
    }

    /// The profile of the process that met `trigger` and its descendants, or without one, of the whole target.
    fn profile_of(&mut self, since_ns: u64, trigger: Option<&Trigger>) -> Profile {
        let asked_ns = monotonic_ns();
        self.take_records();
        self.step(true);
        self.with_waits(WaitSampler::confirm);
        let Self { source, recorder, tracker, steps, waits, corrections, .. } = self;
        // What a process that goes on has used until its reading counts, however long whycpu took to get there.
        let end_ns =
            tracker.tasks.live_processes().map(|process| process.clock.polled_ns).fold(asked_ns, u64::max);
        tracker.cgroups.read_settings();
        waits.find_silent_upstreams(&tracker.tasks);
        recorder.rename_generated(tracker.tasks.processes.values_mut().map(|process| &mut process.space));
        let time = (tracker.zero_ns + since_ns).min(end_ns - 1)..end_ns;
        let root = trigger.and_then(|trigger| trigger.process.as_ref()).map(|(identity, _)| *identity);
        let triggered_ns = trigger.map(|trigger| trigger.time_ns.saturating_sub(since_ns));
        Extract::new(source, recorder, tracker, steps, waits, time, root).profile(triggered_ns, corrections)
    }

    /// Reads all that is read at intervals. A `thorough` step leaves no thread's time for later.
    fn step(&mut self, thorough: bool) {
        self.take_records();
        self.tracker.poll(self.last_step_ns(), thorough);
        self.add_checkpoint();
        self.tracker.admit_newcomers();
        self.cover();
        self.with_waits(WaitSampler::step);
        survey(&mut self.tracker, &mut self.recorder, thorough);
        read_names(&mut self.tracker.tasks, thorough);
        // Unwinding touches ever more pages of the target's files, and remembers what it read there.
        if self.is_sampling() && (thorough || (self.read_at_ns() / self.steps.length_ns).is_multiple_of(4)) {
            mapped::release_all();
        }
    }

    fn with_waits(&mut self, act: impl FnOnce(&mut WaitSampler, &mut Surroundings)) {
        let Tracker { tasks, zero_ns, .. } = &mut self.tracker;
        act(&mut self.waits, &mut Surroundings { tasks, recorder: &mut self.recorder, zero_ns: *zero_ns });
    }

    fn take_records(&mut self) {
        self.source.deliver(&mut self.tracker.tasks, &mut self.recorder, self.tracker.zero_ns);
    }

    /// Extends the sampling to the threads that have none.
    fn cover(&mut self) {
        if self.source.lacks_perf_events(&self.tracker.tasks) {
            // A thread that /proc has just shown may have inherited an event, as its birth record tells.
            self.take_records();
        }
        self.source.cover(&mut self.tracker.tasks);
    }

    fn add_checkpoint(&mut self) {
        self.steps.add_checkpoint(self.source.lost_records, self.source.pauses().total_ns);
    }

    fn last_step_ns(&self) -> u64 {
        self.steps.last_ns().unwrap_or(self.tracker.zero_ns)
    }

    /// Whether a sample has arrived since the last step began.
    fn is_sampling(&self) -> bool {
        let last = self.recorder.store.samples.back();
        last.is_some_and(|last| last.time_ns + self.steps.length_ns > self.last_step_ns())
    }
}
