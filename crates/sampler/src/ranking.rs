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
/// A busy process's name, threads and cgroup are read ever less often, down to this.
const SETTLED_NS: u64 = 2_000_000_000;
/// The processes are listed anew if one was born, and in any case after this many readings.
const READINGS_A_LISTING: u32 = 10;
const MAX_COMMAND_CHARACTERS: usize = 160;

/// The machine's processes, from one reading to the next.
pub struct Ranking {
    cpus: u32,
    mounts: Mounts,
    read_ns: u64,
    machine: Option<MachineTimes>,
    /// The newest id when the processes were last listed, and the readings since.
    listed: (Option<u32>, u32),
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
    first_read_ns: u64,
    read_ns: u64,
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
            listed: (None, 0),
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
        let load = |(&pid, seen): (&u32, &mut Seen)| {
            if seen.details.as_ref().is_none_or(|details| details.is_stale(seen.clock_ns, now)) {
                let first_read_ns = seen.details.as_ref().map_or(now, |details| details.first_read_ns);
                seen.details = describe(pid, seen.clock_ns, &self.mounts).map(|(row, groups)| Details {
                    row,
                    groups,
                    first_read_ns,
                    read_ns: now,
                });
            }
            let Details { row, groups, .. } = seen.details.as_ref()?;
            let mut row =
                ProcessLoad { cores: seen.used_ns as f64 / span_ns, total_ns: seen.clock_ns, ..row.clone() };
            for group in groups.iter().filter(|_| seen.ran_ns.is_some_and(|ran| now - ran < ACTIVE_NS)) {
                let read = || Limit::read(group, earlier.get(group), span_ns);
                let limit = self.limits.entry(group.clone()).or_insert_with(read);
                row.quota_cpus = row.quota_cpus.into_iter().chain(limit.quota_cpus).reduce(f64::min);
                row.throttled = row.throttled.into_iter().chain(limit.throttled).reduce(f64::max);
            }
            Some(row)
        };
        let processes = ranked.into_iter().filter_map(load).take(rows).collect();
        Ok(MachineLoad { cpus: self.cpus, busy, stolen, process_count: self.processes.len(), processes })
    }

    fn read_clocks(&mut self, now: Option<u64>) -> io::Result<()> {
        let newest = usage::newest_pid();
        let is_unchanged = newest.is_some() && newest == self.listed.0 && self.listed.1 < READINGS_A_LISTING;
        self.listed = (newest, if is_unchanged { self.listed.1 + 1 } else { 0 });
        let pids = if is_unchanged { self.processes.keys().copied().collect() } else { all_pids()? };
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
        self.processes = pids.into_iter().filter_map(read).collect();
        Ok(())
    }
}

impl Details {
    fn is_stale(&self, clock_ns: u64, now: u64) -> bool {
        clock_ns != self.row.total_ns
            && now - self.read_ns >= SETTLED_NS.min(self.read_ns - self.first_read_ns)
    }
}

/// What a process's files tell, and its cgroups.
fn describe(pid: u32, total_ns: u64, mounts: &Mounts) -> Option<(ProcessLoad, Vec<Cgroup>)> {
    let process = Process::open(pid).ok()?;
    let stat = process.stat().ok().filter(|stat| !stat.has_exited())?;
    let (started_ns, name, threads) = (stat.started_ns, process.whole_name(&stat.name), stat.threads);
    let mut row = ProcessLoad { pid, started_ns, name, threads, total_ns, ..ProcessLoad::default() };
    let mut groups = Vec::new();
    if !stat.kernel_thread {
        let words = process.arguments().unwrap_or_default().join(OsStr::new(" "));
        row.command = words.to_string_lossy().chars().take(MAX_COMMAND_CHARACTERS).collect();
        let group = process.read("cgroup").ok().and_then(|text| mounts.of_membership(&text, "cpu"));
        groups.extend(group.iter().flat_map(Cgroup::lineage));
        groups.pop_if(|highest| highest.is_machine_root());
    }
    Some((row, groups))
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
