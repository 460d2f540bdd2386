//! The CPU use of sampled threads: alone, over time, and in pools that began in the same function.

use crate::{Profile, ThreadActivity};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;

/// A day of steps of 100 ms. It bounds the work on a damaged capture.
const MAX_STEPS: u64 = 864_000;

/// Threads with one entry point, or with one name where that is unknown.
#[derive(Clone, Debug)]
pub struct Pool<'a> {
    /// Its threads, busiest first. There is at least one.
    pub threads: Vec<&'a ThreadActivity>,
    /// Their time on a CPU.
    pub cpu_ns: u64,
}

impl Pool<'_> {
    /// The name of its busiest thread, and how many other names it has, numbers aside.
    pub fn name(&self, profile: &Profile) -> String {
        let name = |activity: &ThreadActivity| &profile.threads[activity.thread].name;
        let kinds: FxHashSet<_> = self.threads.iter().map(|activity| unnumbered(name(activity))).collect();
        match kinds.len() {
            ..=1 => name(self.threads[0]).clone(),
            2 => format!("{} and 1 other name", name(self.threads[0])),
            kinds => format!("{} and {} other names", name(self.threads[0]), kinds - 1),
        }
    }
}

fn unnumbered(name: &str) -> &str {
    name.trim_end_matches(|c: char| !c.is_alphabetic())
}

/// How many steps a measurement has. A sliver at its end joins the step before it.
pub fn count_steps(duration_ns: u64, step_ns: u64) -> usize {
    (duration_ns.saturating_add(step_ns / 2) / step_ns.max(1)).clamp(1, MAX_STEPS) as usize
}

impl Profile {
    /// The pools of a sampled profile, busiest first.
    pub fn pools(&self) -> Vec<Pool<'_>> {
        let mut rows = FxHashMap::default();
        let mut pools: Vec<Pool> = Vec::new();
        for activity in self.sampling.iter().flat_map(|sampling| &sampling.threads) {
            let name = unnumbered(&self.threads[activity.thread].name);
            let key = (activity.entry.as_deref().ok_or(name), activity.entry_address.as_deref());
            let row = *rows.entry(key).or_insert_with(|| {
                pools.push(Pool { threads: Vec::new(), cpu_ns: 0 });
                pools.len() - 1
            });
            pools[row].threads.push(activity);
            pools[row].cpu_ns += activity.cpu_ns().unwrap_or(0);
        }
        pools.iter_mut().for_each(|pool| pool.threads.sort_by_key(|activity| Reverse(activity.cpu_ns())));
        pools.sort_by_key(|pool| Reverse(pool.cpu_ns));
        pools
    }

    /// CPU time as a number of cores, over the whole measurement.
    pub fn cores(&self, cpu_ns: u64) -> Option<f64> {
        self.run.duration_ns.filter(|&duration| duration > 0).map(|duration| cpu_ns as f64 / duration as f64)
    }

    /// The cores that `threads` used together in each step. The last step takes what is left of the run.
    pub fn cores_by_step<'a>(&self, threads: impl IntoIterator<Item = &'a ThreadActivity>) -> Vec<f64> {
        let step_ns = self.sampling.as_ref().map(|sampling| sampling.step_ns).filter(|&step| step > 0);
        let Some((step_ns, duration_ns)) = step_ns.zip(self.run.duration_ns) else { return Vec::new() };
        let steps = count_steps(duration_ns, step_ns);
        let mut cores = vec![0.0; steps];
        for usage in threads.into_iter().flat_map(|activity| &activity.usage) {
            let step = usage.step as usize;
            let length_ns = if step + 1 == steps { duration_ns - step as u64 * step_ns } else { step_ns };
            if let Some(cores) = cores.get_mut(step) {
                *cores +=
                    (f64::from(usage.user_us) + f64::from(usage.kernel_us)) * 1e3 / length_ns.max(1) as f64;
            }
        }
        cores
    }
}
