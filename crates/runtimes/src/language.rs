//! What is known of a language's runtime before any process is read.

use crate::runtime::{Runtime, Target, Unsupported};
use std::sync::Arc;
use whycpu_address::LoadBias;
use whycpu_symbols::Image;

/// Starts to read the runtime whose interpreter lies in an image that the target has loaded.
pub type Attach = fn(Arc<dyn Target>, &Arc<Image>, LoadBias) -> Result<Box<dyn Runtime>, Unsupported>;

/// A language's runtime, as it shows in the names of functions and threads.
#[derive(Debug)]
pub struct Language {
    /// What a sentence calls it.
    pub name: &'static str,
    /// The native functions under which its bytecode runs.
    pub interpreters: &'static [&'static str],
    /// The files that hold the runtime, if it generates its interpreter and so has no such functions.
    pub libraries: &'static [&'static str],
    /// The native functions that lie between the start of a thread and the program's own code.
    pub thread_starters: &'static [&'static str],
    /// The source files in which its library starts threads and makes them wait.
    pub threading_files: &'static [&'static str],
    /// How the paths of the source files begin whose functions run a program's tasks or make it wait, and so say little
    /// of what a thread is for.
    pub library_folders: &'static [&'static str],
    /// How the names of the functions begin under which its garbage collector works.
    pub collector_functions: &'static [&'static str],
    /// How the names of the threads begin that only collect garbage.
    pub collector_threads: &'static [&'static str],
    /// How the names of the functions begin through which a program allocates on the collected heap.
    pub allocator_functions: &'static [&'static str],
    /// The functions of its library that ask whether there is something to do, and need not wait. One that is written
    /// in a script is given as `FILE:NAME`, without its class.
    pub polling_functions: &'static [&'static str],
    /// The functions that run only when such a question has found something, or has blocked.
    pub handoff_functions: &'static [&'static str],
    /// The functions through which a program starts a thread or a process, given as the polling ones are.
    pub spawning_functions: &'static [&'static str],
    /// How to read its own frames. Without that, only its native frames are shown.
    pub attach: Option<Attach>,
}

impl Language {
    /// A language of which nothing is known but its name.
    pub(crate) const fn named(name: &'static str) -> Self {
        Self {
            name,
            interpreters: &[],
            libraries: &[],
            thread_starters: &[],
            threading_files: &[],
            library_folders: &[],
            collector_functions: &[],
            collector_threads: &[],
            allocator_functions: &[],
            polling_functions: &[],
            handoff_functions: &[],
            spawning_functions: &[],
            attach: None,
        }
    }
}
