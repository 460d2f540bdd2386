//! Processes and threads.

use crate::{Id, Module};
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
    /// The title that it gave itself, such as `postgres: checkpointer`. A file has it only if the user asked to keep
    /// the arguments: it may hold secrets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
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

impl Thread {
    /// A row for one or more parked goroutines. They are on no thread, so it has the id 0.
    pub fn goroutine(process: Id<Process>, name: String) -> Self {
        Self { process, tid: 0, name }
    }

    /// Whether it stands for goroutines.
    pub fn is_goroutine(&self) -> bool {
        self.tid == 0 && self.name.starts_with("goroutine")
    }
}
