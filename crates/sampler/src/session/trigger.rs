//! The sliding window that `watch` waits on.

use crate::observe::Tracker;
use crate::scope::Scope;
use crate::tasks::TargetProcess;
use whycpu_linux::process::Identity;

/// A mean use of the CPU over a window of time.
#[derive(Clone, Copy, Debug)]
pub struct Condition {
    /// The mean to exceed.
    pub cores: f64,
    /// The window's length.
    pub window_ns: u64,
}

/// A [`Condition`] that was met.
#[derive(Clone, Debug)]
pub struct Trigger {
    /// The end of the window.
    pub time_ns: u64,
    /// The mean over the window.
    pub cores: f64,
    /// Under [`Scope::Busy`], the process that met it, and its name.
    pub process: Option<(Identity, String)>,
}

impl Condition {
    /// The trigger, if the window that ends `time_ns` after the start meets the condition.
    pub(super) fn check(
        self,
        tracker: &Tracker,
        time_ns: u64,
        excused: impl Fn(Identity) -> bool,
    ) -> Option<Trigger> {
        let since_ns = tracker.zero_ns + time_ns.checked_sub(self.window_ns)?;
        let used = |process: &TargetProcess| process.clock.usage.total_since(since_ns).cpu_ns;
        let processes = tracker.tasks.processes.values();
        let (used_ns, process) = if matches!(tracker.scope, Scope::Busy { .. }) {
            let candidates =
                processes.filter(|process| process.identity().is_some_and(|found| !excused(found)));
            let busiest = candidates.max_by_key(|process| used(process))?;
            (used(busiest), Some((busiest.identity()?, busiest.complete(&busiest.name).to_owned())))
        } else {
            (processes.map(used).sum::<u64>() + tracker.reaped.usage.total_since(since_ns).cpu_ns, None)
        };
        let cores = used_ns as f64 / self.window_ns as f64;
        (cores > self.cores).then_some(Trigger { time_ns, cores, process })
    }
}
