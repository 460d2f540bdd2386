//! What to count, and how.

use std::ops::Range;
use std::time::Duration;
use whycpu_profile::Engine;

/// What to count, and how. The default counts everything, by translation.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// How instructions are counted.
    pub engine: Engine,
    /// Count only inside these functions and their callees.
    pub only: Vec<String>,
    /// Count only the instructions at these addresses.
    pub range: Option<AddressRange>,
    /// Count a thread only once a marker has switched it on.
    pub start_off: bool,
    /// Count only the first thread of each process.
    pub main_threads_only: bool,
    /// Fix the CPU features, random bytes and stack address that a launched program gets.
    pub repeatable: bool,
    /// Let the target go after this long.
    pub time_limit: Option<Duration>,
}

/// Link-time addresses in one module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AddressRange {
    /// The module's file name or its start, such as `libc`. `None` is the first process's executable.
    pub module: Option<String>,
    /// The addresses, as `objdump` shows them.
    pub addresses: Range<u64>,
}
