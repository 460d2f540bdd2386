//! One measurement in progress.

use crate::code::Stacks;
use crate::observe::{Groups, Reaped};
use crate::scope::{self, Census};
use crate::series::forget_readings;
use crate::source::Source;
use crate::tasks::Tasks;
use crate::{Error, Scope};
use std::collections::VecDeque;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};
use whycpu_linux::machine::{monotonic_ns, online_cpus};
use whycpu_linux::signals::{Interrupts, Wake};
use whycpu_linux::usage::{self, MachineTimes};
use whycpu_os::mapped;
use whycpu_profile::Sampler;

/// Samples wait no longer than this, so that a brief process is still there to lend its files.
const BATCH_NS: u64 = 25_000_000;

/// How to sample.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Samples for each second that a thread runs. The default depends on the sampler.
    pub rate_hz: Option<u32>,
    /// The sampler to insist on. The default is the best that works.
    pub sampler: Option<Sampler>,
    /// How often CPU times, throttling and gauges are read.
    pub step: Duration,
    /// Whether the session may last for days. It then samples less often, never widens its sampling to the
    /// whole machine by choice, and waits for a name or a cgroup that has no process.
    pub standing: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { rate_hz: None, sampler: None, step: Duration::from_millis(100), standing: false }
    }
}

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

/// What the machine and whycpu had used at one time.
#[derive(Clone, Copy)]
pub(crate) struct Backdrop {
    pub time_ns: u64,
    pub machine: Option<MachineTimes>,
    pub own_ns: u64,
    pub lost: u64,
    pub paused_ns: u64,
}

/// One measurement in progress. Times in its interface count from its start; those inside are monotonic.
pub struct Session {
    pub(crate) scope: Scope,
    pub(crate) options: Options,
    pub(crate) zero_ns: u64,
    pub(crate) cpus: u32,
    pub(crate) source: Source,
    pub(crate) tasks: Tasks,
    pub(crate) stacks: Stacks,
    pub(crate) groups: Groups,
    pub(crate) reaped: Reaped,
    pub(crate) backdrops: VecDeque<Backdrop>,
    pub(crate) lost: u64,
    census: Census,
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
        let mut session = Self {
            source: Source::open(&options, &cpus, &pids)?,
            scope,
            options,
            zero_ns: monotonic_ns(),
            cpus: cpus.len() as u32,
            tasks: Tasks::default(),
            stacks: Stacks::new(),
            groups: Groups::new(),
            reaped: Reaped::default(),
            backdrops: VecDeque::new(),
            lost: 0,
            census: Census::default(),
        };
        pids.into_iter().for_each(|pid| session.admit_tree(pid));
        session.cover();
        // Attaching to thousands of threads takes a while, and the measurement starts after it.
        session.rebase();
        session.note_backdrop();
        Ok(session)
    }

    /// The time since the start.
    pub fn elapsed_ns(&self) -> u64 {
        monotonic_ns() - self.zero_ns
    }

    /// The time of the last reading of the target's CPU times.
    pub fn read_at_ns(&self) -> u64 {
        self.last_step_ns() - self.zero_ns
    }

    /// When the next reading is due.
    pub fn next_step_ns(&self) -> u64 {
        (self.read_at_ns() / self.step_ns() + 1) * self.step_ns()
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
        self.tasks.members.values().next().map(|member| member.pid)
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
        loop {
            if self.elapsed_ns() >= self.next_step_ns() {
                self.step(false);
            }
            if self.is_target_gone() {
                return Ok(Pause::Gone);
            }
            let elapsed = self.elapsed_ns();
            if deadline_ns.is_some_and(|deadline| elapsed >= deadline) {
                return Ok(Pause::Deadline);
            }
            let batch_ns = (self.is_sampling() || elapsed < self.step_ns()).then_some(elapsed + BATCH_NS);
            let wake_ns = deadline_ns.into_iter().chain(batch_ns).fold(self.next_step_ns(), u64::min);
            let wake = Instant::now() + Duration::from_nanos(wake_ns.saturating_sub(elapsed));
            let all: Vec<_> = sources.iter().copied().chain(self.source.bell()).collect();
            match interrupts.wait(&all, Some(wake))? {
                Wake::Interrupted => return Ok(Pause::Interrupted),
                Wake::Ready(index) if index < sources.len() => return Ok(Pause::Ready(index)),
                Wake::Ready(_) | Wake::Deadline => self.take_records(),
            }
        }
    }

    /// Drops what happened before `before_ns`, which keeps a standing session's memory flat.
    pub fn forget(&mut self, before_ns: u64) {
        let time_ns = self.zero_ns + before_ns;
        self.stacks.forget(time_ns);
        self.tasks.forget(time_ns);
        self.reaped.usage.forget(time_ns);
        self.groups.forget(time_ns);
        self.stacks.images.get_mut().release_unused();
        self.source.release_spent(&self.tasks);
        forget_readings(&mut self.backdrops, time_ns, |backdrop| backdrop.time_ns);
        if self.stacks.is_bloated() {
            self.stacks.keep_only_used(&mut self.tasks);
        }
    }

    pub(crate) fn step_ns(&self) -> u64 {
        (self.options.step.as_nanos() as u64).max(1_000_000)
    }

    pub(crate) fn last_step_ns(&self) -> u64 {
        self.backdrops.back().map_or(self.zero_ns, |last| last.time_ns)
    }

    /// Reads all that is read at intervals. A `thorough` step leaves no thread's time for later.
    pub(crate) fn step(&mut self, thorough: bool) {
        self.take_records();
        self.poll(thorough);
        self.groups.poll();
        self.note_backdrop();
        for newcomer in self.census.take(&self.scope, !self.tasks.live.is_empty()) {
            self.admit_newcomer(newcomer);
        }
        self.cover();
        self.survey(thorough);
        // Unwinding touches ever more pages of the target's files, and remembers what it read there.
        if self.is_sampling() && (thorough || (self.read_at_ns() / self.step_ns()).is_multiple_of(4)) {
            mapped::release_all();
        }
    }

    fn is_sampling(&self) -> bool {
        self.stacks.samples.back().is_some_and(|last| last.time_ns + self.step_ns() > self.last_step_ns())
    }

    fn is_target_gone(&self) -> bool {
        match self.scope {
            Scope::Launched(pid) => !self.tasks.live.contains_key(&pid),
            Scope::Busy { .. } => false,
            _ => self.tasks.live.is_empty() && !(self.options.standing && self.scope.is_open_ended()),
        }
    }

    fn note_backdrop(&mut self) {
        self.backdrops.push_back(Backdrop {
            time_ns: monotonic_ns(),
            machine: MachineTimes::read(),
            own_ns: usage::cpu_ns(std::process::id()).unwrap_or(0),
            lost: self.lost,
            paused_ns: self.source.pauses().total_ns,
        });
    }
}
