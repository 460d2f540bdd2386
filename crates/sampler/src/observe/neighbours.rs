//! What the machine's other processes use. They are read only while the target waits for CPUs.

use crate::scope::MachineClocks;
use crate::tasks::Tasks;
use rustc_hash::FxHashSet;
use std::cmp::Reverse;
use std::collections::VecDeque;
use std::ops::Range;
use whycpu_linux::machine::monotonic_ns;
use whycpu_linux::process::Process;

/// The neighbours matter once the target's threads together wait for one part in so many of a step.
const WAITING_DIVISOR: u64 = 10;
const INTERVAL_NS: u64 = 500_000_000;
/// A reading that comes later than this after the last one only starts afresh.
const LONGEST_INTERVAL_NS: u64 = 4 * INTERVAL_NS;
/// So many of the busiest are kept of each reading.
const MOST_NEIGHBOURS: usize = 32;

/// A process outside the target, between two readings.
pub struct NeighbourUse {
    pub pid: u32,
    pub name: String,
    /// The CPU that its main thread last ran on, unless it has other threads.
    pub cpu: Option<u32>,
    pub cpu_ns: u64,
}

/// The busiest other processes in each stretch between two readings.
#[derive(Default)]
pub struct Neighbours {
    clocks: MachineClocks,
    read_ns: Option<u64>,
    pub stretches: VecDeque<(Range<u64>, Vec<NeighbourUse>)>,
}

impl Neighbours {
    /// Takes a reading if one is due, after a step that began at `since_ns`. If it is `thorough`, an open stretch ends.
    pub fn read(&mut self, tasks: &Tasks, since_ns: u64, thorough: bool) {
        let now = monotonic_ns();
        let last_ns = self.read_ns.filter(|&last_ns| now - last_ns <= LONGEST_INTERVAL_NS);
        let is_due = last_ns.is_none_or(|last_ns| now - last_ns >= INTERVAL_NS);
        let is_wanted = if thorough { last_ns.is_some() } else { is_due && waits(tasks, since_ns..now) };
        if !is_wanted {
            return;
        }
        let mut advances = self.clocks.advances();
        self.read_ns = Some(now);
        let Some(last_ns) = last_ns else { return };
        // A process of the target that has just ended still has its clock.
        let own: FxHashSet<u32> = tasks.processes.values().map(|process| process.pid).collect();
        advances.retain(|(pid, _)| !own.contains(pid));
        advances.sort_unstable_by_key(|&(pid, cpu_ns)| (Reverse(cpu_ns), pid));
        let describe = |(pid, cpu_ns)| {
            let process = Process::open(pid).ok()?;
            let stat = process.thread_stat(pid).ok()?;
            let cpu = (stat.threads == 1).then_some(stat.cpu);
            Some(NeighbourUse { pid, name: process.whole_name(&stat.name), cpu, cpu_ns })
        };
        self.stretches.push_back((
            last_ns..now,
            advances.into_iter().take(MOST_NEIGHBOURS).filter_map(describe).collect(),
        ));
    }

    pub fn forget(&mut self, before_ns: u64) {
        self.stretches.retain(|(stretch, _)| stretch.end > before_ns);
    }
}

fn waits(tasks: &Tasks, step: Range<u64>) -> bool {
    let stirring = tasks.live_processes().flat_map(|process| &process.stirring_threads);
    let active = stirring.map(|key| &tasks.threads[key].clock).filter(|clock| clock.is_active);
    let waiting_ns: u64 = active.map(|clock| clock.usage.total_since(step.start).waiting_ns).sum();
    waiting_ns > (step.end - step.start) / WAITING_DIVISOR
}
