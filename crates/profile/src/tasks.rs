//! Processes and threads.

use crate::{Id, Module, Profile};
use serde::{Deserialize, Serialize};

/// A measured process. It stays one process across `exec`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Process {
    /// Its id.
    pub pid: u32,
    /// Its name when last seen.
    pub name: String,
    /// Its executable when last seen.
    pub executable: Option<Id<Module>>,
    /// The user that it ran as when whycpu joined it, who could choose the paths of its source files.
    #[serde(default)]
    pub user: Option<u32>,
}

/// A measured thread. The main thread's `tid` equals its process's `pid`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Thread {
    /// The process that it belongs to.
    pub process: Id<Process>,
    /// Its id.
    pub tid: u32,
    /// Its name when last seen.
    pub name: String,
}

impl Profile {
    /// The id of the process that `thread` belongs to.
    pub fn pid_of(&self, thread: Id<Thread>) -> u32 {
        self.processes[self.threads[thread].process].pid
    }

    /// Whether `thread` is the first of its process.
    pub fn is_main_thread(&self, thread: Id<Thread>) -> bool {
        self.threads[thread].tid == self.pid_of(thread)
    }

    /// A thread as a sentence names it: `4242 (worker)`.
    pub fn thread_label(&self, thread: Id<Thread>) -> String {
        format!("{} ({})", self.threads[thread].tid, self.threads[thread].name)
    }
}
