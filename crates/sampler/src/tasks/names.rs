//! The names of a process beyond the one that the kernel keeps.

use super::process::TargetProcess;
use super::thread::TargetThread;

/// What a process was called when it was last asked.
#[derive(Default)]
pub struct ProcessNames {
    /// When that was, and its CPU time by then.
    pub read_at: Option<(u64, u64)>,
    /// Its name in the kernel then, and the whole name that this was cut from.
    pub completed: (String, String),
    /// The title that it has given itself.
    pub title: Option<String>,
}

impl TargetProcess {
    /// `name` in full, if it is the one that the kernel has cut from that of this process.
    pub fn complete<'a>(&'a self, name: &'a str) -> &'a str {
        let (cut, whole) = &self.names.completed;
        if name == cut { whole } else { name }
    }

    /// The fullest name of one of its threads.
    pub fn name_of<'a>(&'a self, thread: &'a TargetThread) -> &'a str {
        thread.script_name.as_deref().or(thread.whole_name()).unwrap_or_else(|| self.complete(&thread.name))
    }
}
