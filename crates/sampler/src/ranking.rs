//! Ranks the machine's processes by their use of the CPU.
//!
//! A process costs one system call for its clock. Its files are read only if it is shown, and has run.

use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::ffi::OsStr;
use std::io;
use whycpu_linux::cgroup::{Cgroup, Mounts, Throttling};
use whycpu_linux::machine::{monotonic_ns, online_cpus};
use whycpu_linux::process::{Process, all_pids};
use whycpu_linux::usage::{self, MachineTimes};
use whycpu_profile::{MachineLoad, ProcessLoad};

/// A process's limits are read until it has been idle this long: a throttled one may miss a reading.
const ACTIVE_NS: u64 = 3_000_000_000;
/// Command lines and cgroups seldom change, and are read no more often than this.
const SETTLED_NS: u64 = 2_000_000_000;
const MAX_COMMAND_CHARACTERS: usize = 400;

/// The machine's processes, from one reading to the next.
pub struct Ranking {
    cpus: u32,
    mounts: Mounts,
    read_ns: u64,
    machine: Option<MachineTimes>,
    processes: FxHashMap<u32, Seen>,
    limits: FxHashMap<Cgroup, Limit>,
}

#[derive(Default)]
struct Seen {
    clock_ns: u64,
    used_ns: u64,
    ran_ns: Option<u64>,
    details: Option<Details>,
}

struct Details {
    row: ProcessLoad,
    /// Its cgroup and that one's ancestors.
    groups: Vec<Cgroup>,
    settled_ns: u64,
}

/// What one cgroup's own settings did.
#[derive(Clone, Copy)]
struct Limit {
    quota_cpus: Option<f64>,
    throttled: Option<f64>,
    counters: Option<Throttling>,
    /// Its time throttled by any quota, read where its ancestors are hidden.
    hidden_ns: Option<u64>,
}

impl Ranking {
    /// Takes the first reading.
    ///
    /// # Errors
    /// /proc or /sys cannot be read.
    pub fn start() -> io::Result<Self> {
        let mut ranking = Self {
            cpus: online_cpus()?.len() as u32,
            mounts: Mounts::read(),
            read_ns: monotonic_ns(),
            machine: MachineTimes::read(),
            processes: FxHashMap::default(),
            limits: FxHashMap::default(),
        };
        ranking.read_clocks(None)?;
        Ok(ranking)
    }

    /// The load since the last reading, with the `rows` busiest processes.
    ///
    /// # Errors
    /// /proc cannot be read.
    pub fn read(&mut self, rows: usize) -> io::Result<MachineLoad> {
        let now = monotonic_ns();
        let span_ns = (now - std::mem::replace(&mut self.read_ns, now)).max(1) as f64;
        self.read_clocks(Some(now))?;
        let machine = std::mem::replace(&mut self.machine, MachineTimes::read()).zip(self.machine);
        let cores = |time: fn(MachineTimes) -> u64| {
            machine.map(|(before, after)| {
                (time(after).saturating_sub(time(before)) as f64 / span_ns).min(self.cpus.into())
            })
        };
        let (busy, stolen) = (cores(|times| times.busy_ns), cores(|times| times.stolen_ns));

        let mut ranked: Vec<_> = self.processes.iter_mut().collect();
        ranked.sort_unstable_by_key(|(pid, seen)| (Reverse((seen.used_ns, seen.clock_ns)), **pid));
        let earlier = std::mem::take(&mut self.limits);
        let describe = |(&pid, seen): (&u32, &mut Seen)| {
            if seen.details.as_ref().is_none_or(|details| details.row.total_ns != seen.clock_ns) {
                seen.details = Details::read(pid, seen.details.take(), &self.mounts, now);
            }
            let Details { row, groups, .. } = seen.details.as_mut()?;
            row.total_ns = seen.clock_ns;
            let mut row = ProcessLoad { cores: seen.used_ns as f64 / span_ns, ..row.clone() };
            for group in groups.iter().filter(|_| seen.ran_ns.is_some_and(|ran| now - ran < ACTIVE_NS)) {
                let read = || Limit::read(group, earlier.get(group), span_ns);
                let limit = self.limits.entry(group.clone()).or_insert_with(read);
                row.quota_cpus = row.quota_cpus.into_iter().chain(limit.quota_cpus).reduce(f64::min);
                row.throttled = row.throttled.into_iter().chain(limit.throttled).reduce(f64::max);
            }
            Some(row)
        };
        let processes = ranked.into_iter().filter_map(describe).take(rows).collect();
        Ok(MachineLoad { cpus: self.cpus, busy, stolen, process_count: self.processes.len(), processes })
    }

    fn read_clocks(&mut self, now: Option<u64>) -> io::Result<()> {
        let read = |pid| {
            let clock_ns = usage::cpu_ns(pid)?;
            // A clock that went back is another process's.
            let seen =
                self.processes.remove(&pid).filter(|seen| seen.clock_ns <= clock_ns).unwrap_or_default();
            let used_ns = clock_ns - seen.clock_ns;
            Some((
                pid,
                Seen { clock_ns, used_ns, ran_ns: now.filter(|_| used_ns > 0).or(seen.ran_ns), ..seen },
            ))
        };
        self.processes = all_pids()?.into_iter().filter_map(read).collect();
        Ok(())
    }
}

impl Details {
    fn read(pid: u32, earlier: Option<Self>, mounts: &Mounts, now: u64) -> Option<Self> {
        let process = Process::open(pid).ok()?;
        let stat = process.stat().ok().filter(|stat| !stat.has_exited())?;
        if let Some(mut same) = earlier.filter(|earlier| {
            (earlier.row.started_ns, &earlier.row.name) == (stat.started_ns, &stat.name)
                && now - earlier.settled_ns < SETTLED_NS
        }) {
            same.row.threads = stat.threads;
            return Some(same);
        }
        let mut row = ProcessLoad {
            pid,
            started_ns: stat.started_ns,
            name: stat.name,
            threads: stat.threads,
            ..ProcessLoad::default()
        };
        let mut groups = Vec::new();
        if !stat.kernel_thread {
            let words = process.arguments().unwrap_or_default().join(OsStr::new(" "));
            row.command = words.to_string_lossy().chars().take(MAX_COMMAND_CHARACTERS).collect();
            let group = process.read("cgroup").ok().and_then(|text| mounts.of_membership(&text, "cpu"));
            groups.extend(group.iter().flat_map(Cgroup::lineage));
            groups.pop_if(|highest| highest.is_machine_root());
        }
        Some(Self { row, groups, settled_ns: now })
    }
}

impl Limit {
    fn read(group: &Cgroup, earlier: Option<&Self>, span_ns: f64) -> Self {
        let quota_cpus = group.quota().map(|quota| quota.cpus());
        let counters = quota_cpus.and_then(|_| group.throttling());
        let hidden_ns =
            (quota_cpus.is_none() && group.parent().is_none()).then(|| group.throttled_by_any_ns()).flatten();
        let throttled = earlier.and_then(|earlier| match counters {
            Some(counters) => {
                let recent = counters.since(earlier.counters?);
                (recent.periods > 0).then(|| recent.throttled_periods as f64 / recent.periods as f64)
            }
            None => Some((hidden_ns?.checked_sub(earlier.hidden_ns?)? as f64 / span_ns).min(1.0))
                .filter(|&share| share > 0.0),
        });
        Self { quota_cpus, throttled, counters, hidden_ns }
    }
}
