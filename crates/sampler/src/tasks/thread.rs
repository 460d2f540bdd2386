//! One thread of the target.

use crate::keys::{ProcessKey, ThreadKey};
use crate::series::{Series, Times};
use crate::stacks::{AddressSpace, SampleOrigin, ThreadEntry};
use std::rc::Rc;
use whycpu_linux::cgroup::Cgroup;
use whycpu_linux::process::{NAME_BYTES, Stat, State};

/// A thread of the target.
#[derive(Default)]
pub struct TargetThread {
    pub process: ProcessKey,
    pub tid: u32,
    /// Its name in the kernel.
    pub name: String,
    /// What that name was cut from, or the same again, once it has been sought.
    pub completed_name: Option<Box<str>>,
    /// The name that a script has given it, which the kernel has in part or not at all.
    pub script_name: Option<String>,
    /// Whether the script's runtime has been asked for that.
    pub has_sought_name: bool,
    /// The thread that started it, if perf has told.
    pub starter: Option<ThreadKey>,
    pub first_seen_ns: u64,
    pub ended_ns: Option<u64>,
    pub state: Option<State>,
    pub scheduling: Scheduling,
    pub entry: ThreadEntry,
    pub clock: ThreadClock,
    pub survey: ThreadSurvey,
    /// Whether a perf event samples it.
    pub is_covered: bool,
    /// Whether the kernel has refused it a perf event for good.
    pub is_refused: bool,
    /// Its registers in its last sample.
    pub registers: Vec<u64>,
}

/// The settings that decide how much CPU a thread gets. A new thread inherits them.
#[derive(Clone, Default)]
pub struct Scheduling {
    /// One of the `SCHED_` constants.
    pub policy: i32,
    pub nice: i32,
    /// The cgroup that applies the cpu controller to it.
    pub cgroup: Option<Rc<Cgroup>>,
}

/// The CPU time of a thread.
#[derive(Default)]
pub struct ThreadClock {
    /// Its times when /proc first listed it, to a tick.
    pub first_ticks: Times,
    /// Its times at the last reading.
    pub reading: Times,
    /// When that reading was taken.
    pub polled_ns: u64,
    /// What it used between each two readings.
    pub usage: Series,
    pub samples_since_poll: u32,
    /// Whether it used CPU between the last two readings, and so is read again in the next step.
    pub is_active: bool,
}

/// What the last survey of a thread found.
#[derive(Default)]
pub struct ThreadSurvey {
    /// When it was made.
    pub time_ns: Option<u64>,
    /// Whether the thread has run since.
    pub is_stale: bool,
    /// The call in which the thread was last seen blocked.
    pub waits_in: Option<String>,
    /// The CPUs that it may run on, as a list such as `0-3,8`.
    pub allowed_cpus: Option<String>,
    /// The cgroup that applies the cpuset controller to it.
    pub cpuset: Option<Cgroup>,
}

impl TargetThread {
    /// Whether it has run, as far as is known, since its times were last read or between the last two readings.
    pub fn has_run_lately(&self) -> bool {
        self.clock.is_active || self.clock.samples_since_poll > 0
    }

    /// Whether all that there is to read of it has been read, until it runs again.
    pub fn is_dormant(&self) -> bool {
        !self.has_run_lately() && self.survey.time_ns.is_some() && !self.survey.is_stale
    }

    /// Its name in the kernel, completed. `None` if that has not been tried since it was last renamed.
    pub fn whole_name(&self) -> Option<&str> {
        let start = self.name.trim_end_matches(char::REPLACEMENT_CHARACTER);
        self.completed_name
            .as_deref()
            .filter(|whole| self.name.len() >= NAME_BYTES && whole.starts_with(start))
    }

    /// Takes its name, state and priority from its `stat` file.
    pub fn update(&mut self, stat: Stat) {
        (self.name, self.state) = (stat.name, Some(stat.state));
        (self.scheduling.policy, self.scheduling.nice) = (stat.policy, stat.nice);
    }

    /// What the recorder needs to name a stack of this thread, which has `key` and belongs to the process `pid`.
    pub fn origin<'a>(
        &'a mut self,
        key: ThreadKey,
        pid: u32,
        space: &'a mut AddressSpace,
    ) -> SampleOrigin<'a> {
        SampleOrigin { thread: key, space, entry: (self.tid != pid).then_some(&mut self.entry) }
    }
}
