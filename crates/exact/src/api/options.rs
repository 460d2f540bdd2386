//! What to count, and how.

use crate::api::{Observer, RunEvent, Tool, TranslationDump, Valgrind};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;
use whycpu_address::LinkAddress;
use whycpu_profile::{Engine, Simulation};

/// What to count, and how. The default counts everything, by translation.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// How instructions are counted.
    pub engine: Engine,
    /// Count only inside these functions and their callees.
    pub only: Vec<String>,
    /// Count only the instructions at these addresses.
    pub range: Option<AddressRange>,
    /// Simulate caches and branches too. It goes with neither `range` nor `tracing`.
    pub simulation: Option<Simulation>,
    /// Count a thread only once a marker has switched it on.
    pub start_off: bool,
    /// Count only the first thread of each process.
    pub main_threads_only: bool,
    /// Fix the CPU features, random bytes and stack address that a launched program gets.
    pub repeatable: bool,
    /// Leave an interpreter's own functions out, so that their costs stay with its evaluator.
    pub is_native_only: bool,
    /// For tests: translate each function again, from its counts, as soon as it has run.
    pub promotes_at_once: bool,
    /// Gathers the translations of a function, and how often each exit is taken.
    pub dump: Option<Arc<TranslationDump>>,
    /// Let the target go after this long.
    pub time_limit: Option<Duration>,
    /// Record every call with its time, in place of counting by context and address.
    pub tracing: Option<Tracing>,
    /// Count as Valgrind does under these options.
    pub valgrind: Option<Valgrind>,
    /// Receives the run's events as they happen.
    pub observer: Option<Arc<dyn Observer>>,
}

impl Options {
    pub(crate) fn wants_paths(&self) -> bool {
        self.observer.as_ref().is_some_and(|observer| observer.wants_paths())
    }

    /// Whether an interpreter's functions are contexts. Valgrind has none, and a range is one of native code.
    pub(crate) fn counts_scripts(&self) -> bool {
        cfg!(target_arch = "x86_64")
            && !self.is_native_only
            && self.valgrind.is_none()
            && self.range.is_none()
    }

    pub(crate) fn tool(&self) -> Option<Tool> {
        self.valgrind.as_ref().map(|valgrind| valgrind.tool)
    }

    pub(crate) fn toggles(&self) -> &[String] {
        self.valgrind.as_ref().map_or(&[], |valgrind| &valgrind.toggles)
    }

    /// Whether a program sees one CPU on every machine. It is the one that Valgrind shows, so both run the same code.
    pub(crate) fn fixes_cpu(&self) -> bool {
        self.repeatable || self.valgrind.is_some()
    }

    /// The functions whose arguments and results are recorded.
    pub(crate) fn recorded(&self) -> &[String] {
        self.tracing.as_ref().map_or(&[], |tracing| &tracing.recorded)
    }

    pub(crate) fn describes_system_calls(&self) -> bool {
        self.tracing.as_ref().is_some_and(|tracing| tracing.describes_system_calls)
    }

    pub(crate) fn notice(&self, event: RunEvent) {
        self.observer.iter().for_each(|observer| observer.notice(event));
    }
}

/// How much of a trace to keep, and when to end it.
#[derive(Clone, Debug, Default)]
pub struct Tracing {
    /// Keep only the latest events, in memory, and not all of them, on disk.
    pub is_ring: bool,
    /// How far back the ring should reach.
    pub last: Option<Duration>,
    /// End the recording as this function or region begins.
    pub trigger: Option<String>,
    /// End it instead as the trigger ends, if that took longer than this.
    pub slower_than: Option<Duration>,
    /// Record the arguments and results of these functions.
    pub recorded: Vec<String>,
    /// Record the descriptors, paths and results of system calls.
    pub describes_system_calls: bool,
}

/// Link-time addresses in one module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AddressRange {
    /// The module's file name or its start, such as `libc`. `None` is the first process's executable.
    pub module: Option<String>,
    /// The addresses, as `objdump` shows them.
    pub addresses: Range<LinkAddress>,
}
