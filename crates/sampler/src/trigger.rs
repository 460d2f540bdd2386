//! The sliding window that `watch` waits on.

use crate::Scope;
use crate::Session;
use crate::tasks::Member;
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

impl Session {
    /// Whether the window that ends with the last reading meets `condition`. Under [`Scope::Busy`] each
    /// process counts alone, unless it is `excused`; otherwise the whole target counts as one.
    pub fn check(&self, condition: Condition, excused: impl Fn(Identity) -> bool) -> Option<Trigger> {
        let time_ns = self.read_at_ns();
        let since_ns = self.zero_ns + time_ns.checked_sub(condition.window_ns)?;
        let used = |member: &Member| member.usage.total_since(since_ns).cpu_ns;
        let members = self.tasks.members.values();
        let (used_ns, process) = if matches!(self.scope, Scope::Busy { .. }) {
            let candidates = members.filter(|member| member.identity().is_some_and(|found| !excused(found)));
            let busiest = candidates.max_by_key(|member| used(member))?;
            (used(busiest), Some((busiest.identity()?, busiest.name.clone())))
        } else {
            (members.map(used).sum::<u64>() + self.reaped.usage.total_since(since_ns).cpu_ns, None)
        };
        let cores = used_ns as f64 / condition.window_ns as f64;
        (cores > condition.cores).then_some(Trigger { time_ns, cores, process })
    }
}
