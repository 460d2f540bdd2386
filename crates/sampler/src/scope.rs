//! Which processes a session covers, and how it finds those that come later.

use crate::error::Error;
use rustc_hash::FxHashMap;
use std::ops::Range;
use whycpu_linux::machine::monotonic_ns;
use whycpu_linux::process::{Process, all_pids};
use whycpu_linux::target::{self, Selector, TargetError};
use whycpu_linux::usage;

const SHORTEST_INTERVAL_NS: u64 = 400_000_000;
const LONGEST_INTERVAL_NS: u64 = 5_000_000_000;
/// While the target runs, looking for more of it takes at most one part in this many of a CPU.
const CPU_SHARE_DIVISOR: u64 = 2000;

/// Which processes a session covers. Their descendants are always included.
#[derive(Clone, Debug)]
pub enum Scope {
    /// A command that whycpu has forked, and that waits to be released.
    Launched(u32),
    /// Running processes. A name or a cgroup also covers those that come to match later.
    Live(Selector),
    /// Each process of the machine, from the time that it uses this many cores.
    Busy {
        /// The use that gets a process covered.
        cores: f64,
    },
}

/// A process that belongs to the scope.
pub struct Newcomer {
    pub pid: u32,
    /// Under [`Scope::Busy`], the stretch of time in which it was found busy, and its CPU time in that.
    pub used: Option<(Range<u64>, u64)>,
}

impl Scope {
    /// The processes to start with. With `may_be_empty`, a name or a cgroup need not have any yet.
    pub(crate) fn first_pids(&self, may_be_empty: bool) -> Result<Vec<u32>, Error> {
        let selector = match self {
            Self::Launched(pid) => return Ok(vec![*pid]),
            Self::Busy { .. } => return Ok(Vec::new()),
            Self::Live(selector) => selector,
        };
        let mut pids = Vec::new();
        for part in selector.parts() {
            match part.pids() {
                Err(error) if may_be_empty && error.is_no_match() => {}
                found => pids.extend(found?),
            }
        }
        Ok(pids)
    }

    /// Whether more processes may come to match after all present ones have ended.
    pub(crate) fn is_open_ended(&self) -> bool {
        match self {
            Self::Launched(_) => false,
            Self::Live(selector) => selector.parts().iter().any(|part| !matches!(part, Selector::Pid(_))),
            Self::Busy { .. } => true,
        }
    }
}

/// Refuses a target of which no process can be measured. One that has only made itself undumpable is left to /proc.
pub fn check(pids: &[u32]) -> Result<(), TargetError> {
    let refusal = |pid| {
        let checked = target::open(pid).and_then(|process| target::check_measurable(&process));
        checked.err().filter(|refusal| !matches!(refusal, TargetError::Protected(_)))
    };
    refusal_of_all(pids, refusal).map_or(Ok(()), Err)
}

/// The `refusal` of the first of `pids`, if each of them has one.
pub fn refusal_of_all<E>(pids: &[u32], refusal: impl Fn(u32) -> Option<E>) -> Option<E> {
    let (&first, others) = pids.split_first()?;
    refusal(first).filter(|_| others.iter().all(|&pid| refusal(pid).is_some()))
}

/// Looks for processes that have come to belong to a scope.
#[derive(Default)]
pub struct Census {
    /// A process that has not run cannot have changed its name.
    clocks: MachineClocks,
    taken_ns: Option<u64>,
    cost_ns: u64,
}

impl Census {
    /// The processes that belong to `scope` now, or some of them, or none if it is too soon to look again.
    pub fn take(&mut self, scope: &Scope, has_processes: bool) -> Vec<Newcomer> {
        let now = monotonic_ns();
        let is_limited = has_processes && !matches!(scope, Scope::Busy { .. });
        let interval = if is_limited { self.cost_ns * CPU_SHARE_DIVISOR } else { 0 };
        let interval = interval.clamp(SHORTEST_INTERVAL_NS, LONGEST_INTERVAL_NS);
        if !scope.is_open_ended() || self.taken_ns.is_some_and(|taken| now < taken + interval) {
            return Vec::new();
        }
        let (earlier, own_time) = (self.taken_ns.replace(now), usage::own_thread_ns());
        let plain = |pid| Newcomer { pid, used: None };
        let found = match scope {
            Scope::Live(selector) => self.matches(selector).into_iter().map(plain).collect(),
            Scope::Busy { cores } => {
                let busy = |(pid, used_ns): (u32, u64)| {
                    let stretch = earlier?..now;
                    (used_ns as f64 >= cores * (stretch.end - stretch.start) as f64)
                        .then_some(Newcomer { pid, used: Some((stretch, used_ns)) })
                };
                self.clocks.advances().into_iter().filter_map(busy).collect()
            }
            _ => Vec::new(),
        };
        // The first look reads every process, and says nothing about the cost of later ones.
        self.cost_ns = earlier.map_or(0, |_| usage::own_thread_ns().saturating_sub(own_time));
        found
    }

    /// The processes of the cgroups in `selector`, and those that have run and have one of its names.
    fn matches(&mut self, selector: &Selector) -> Vec<u32> {
        let (mut pids, mut names) = (Vec::new(), Vec::new());
        for part in selector.parts() {
            match part {
                Selector::Cgroup(group) => pids.extend(group.pids()),
                Selector::Name(name) => names.push(name),
                _ => {}
            }
        }
        if !names.is_empty() {
            let is_named = |&pid: &u32| {
                Process::open(pid)
                    .is_ok_and(|process| names.iter().any(|name| target::has_name(&process, name)))
            };
            pids.extend(self.clocks.advances().into_iter().map(|(pid, _)| pid).filter(is_named));
        }
        pids
    }
}

/// The CPU time of each process of the machine at the last look. A look takes one system call a process.
#[derive(Default)]
pub struct MachineClocks(FxHashMap<u32, u64>);

impl MachineClocks {
    /// The processes other than whycpu that have run since the last look, and for how long.
    pub fn advances(&mut self) -> Vec<(u32, u64)> {
        let pids = all_pids().into_iter().flatten().filter(|&pid| pid != std::process::id());
        let clocks = pids.filter_map(|pid| Some((pid, usage::cpu_ns(pid)?))).collect();
        let earlier = std::mem::replace(&mut self.0, clocks);
        let advance = |(&pid, &clock): (&u32, &u64)| {
            // A clock that went back is another process's.
            let before = earlier.get(&pid).copied().filter(|&before| before <= clock);
            (before != Some(clock)).then(|| (pid, clock - before.unwrap_or(0)))
        };
        self.0.iter().filter_map(advance).collect()
    }
}
