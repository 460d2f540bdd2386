//! What a session counts on.

use crate::Reach;
use crate::event::{Encoding, Modifiers};
use std::collections::BTreeSet;
use std::fs::File;
use std::os::fd::AsFd;
use std::path::PathBuf;
use whycpu_linux::cgroup::{Cgroup, Mounts};
use whycpu_linux::machine;
use whycpu_linux::perf::{Event, Scope};
use whycpu_linux::process::{Identity, Process, all_pids};
use whycpu_linux::target::{self, Selector, TargetError};

/// Whose events are counted.
#[derive(Clone, Debug)]
pub enum Coverage {
    /// Everything on every CPU.
    Machine,
    /// A cgroup in the tree that has the `perf_event` controller, and those below it.
    Cgroup(Cgroup),
    /// Running processes, with their threads and descendants, present and future.
    Processes(Vec<Identity>),
    /// A process that is about to call `execve`, with its threads and descendants, from that call on.
    Command(u32),
}

impl Coverage {
    /// The coverage for what the user named. A cgroup that the kernel cannot or may not count as a whole is
    /// covered by way of the processes that are in it now.
    ///
    /// # Errors
    /// Nothing that runs matches.
    pub fn of(selector: &Selector) -> Result<Self, TargetError> {
        if let Selector::Cgroup(named) = selector {
            let twin = Mounts::read().at("perf_event", &named.path);
            let same = |twin: &Cgroup| twin.folder == named.folder || twin.pids() == named.pids();
            if let Some(group) = twin.filter(same).filter(is_countable) {
                return Ok(Self::Cgroup(group));
            }
        }
        let processes =
            selector.pids()?.into_iter().filter_map(|pid| target::open(pid).ok()?.identity().ok());
        Ok(Self::Processes(processes.collect()))
    }

    /// The rights that it takes.
    pub fn reach(&self) -> Reach {
        if matches!(self, Self::Machine | Self::Cgroup(_)) { Reach::Cpus } else { Reach::Threads }
    }

    /// Whether all of the processes have exited.
    pub(crate) fn is_gone(&self) -> bool {
        matches!(self, Self::Processes(all) if !all.iter().filter_map(|one| one.open()).any(|one| one.is_alive()))
    }

    /// Whether `pid` was named itself, and is not just a descendant.
    pub(super) fn names(&self, pid: u32) -> bool {
        matches!(self, Self::Processes(all) if all.iter().any(|one| one.pid == pid))
    }

    pub(super) fn folder(&self) -> Option<&PathBuf> {
        if let Self::Cgroup(group) = self { Some(&group.folder) } else { None }
    }

    /// The process and thread ids that are covered now.
    pub(super) fn threads(&self) -> BTreeSet<(u32, u32)> {
        let family = |process: Process| [vec![process.pid()], process.descendants()].concat();
        let pids = match self {
            Self::Machine => all_pids().unwrap_or_default(),
            Self::Cgroup(group) => group.pids(),
            Self::Processes(roots) => roots.iter().filter_map(|root| root.open()).flat_map(family).collect(),
            Self::Command(pid) => Process::open(*pid).map(family).unwrap_or_default(),
        };
        let threads = |pid| Process::open(pid).and_then(|process| process.threads()).unwrap_or_default();
        pids.into_iter().flat_map(|pid| threads(pid).into_iter().map(move |tid| (pid, tid))).collect()
    }
}

fn is_countable(group: &Cgroup) -> bool {
    let attributes = Encoding::dummy().attributes(Modifiers::default());
    let cpu = machine::online_cpus().unwrap_or_default().first().copied().unwrap_or(0);
    let open =
        |folder: File| Event::open(&attributes, Scope::Cgroup { folder: folder.as_fd(), cpu }, None).is_ok();
    File::open(&group.folder).is_ok_and(open)
}
