//! Puts a profile together from a stretch of a session.

mod accounts;
mod caveats;
mod gauges;
mod generated;
mod limits;
mod naming;
mod samples;
mod threads;

use crate::code::Sample;
use crate::findings;
use crate::session::Backdrop;
use crate::tasks::{Key, Thread};
use crate::{Session, Trigger};
use rustc_hash::FxHashSet;
use std::ops::Range;
use whycpu_linux::machine::{monotonic_ns, start_run};
use whycpu_linux::process::Identity;
use whycpu_linux::usage::own_peak_bytes;
use whycpu_profile::{self as model, Id, Kind, Overhead, Profile, Sampling};

/// A stretch of a session, and what lived in it.
struct Extract<'a> {
    session: &'a Session,
    /// On the monotonic clock.
    time: Range<u64>,
    members: Vec<Key>,
    /// In the order of the profile's rows.
    threads: Vec<Key>,
    /// With the row of each one's thread.
    samples: Vec<(Id<model::Thread>, &'a Sample)>,
}

impl Session {
    /// The profile of the time from `since_ns` until now. The session goes on.
    pub fn profile(&mut self, since_ns: u64) -> Profile {
        self.profile_of(since_ns, None)
    }

    /// The same for what met a trigger, with the trigger's time in it.
    pub fn profile_around(&mut self, since_ns: u64, trigger: &Trigger) -> Profile {
        let mut profile = self.profile_of(since_ns, trigger.process.as_ref().map(|(identity, _)| *identity));
        profile.run.kind = Kind::Watch;
        if let Some(sampling) = &mut profile.sampling {
            sampling.triggered_ns = Some(trigger.time_ns.saturating_sub(since_ns));
        }
        profile
    }

    fn profile_of(&mut self, since_ns: u64, root: Option<Identity>) -> Profile {
        let asked_ns = monotonic_ns();
        self.take_records();
        self.step(true);
        // What a process that goes on has used until its reading counts, however long whycpu took to get there.
        let end_ns =
            self.tasks.live.values().map(|key| self.tasks.members[key].polled_ns).fold(asked_ns, u64::max);
        self.groups.read_settings();
        self.stacks.rename_generated(&mut self.tasks);
        let extract = Extract::new(self, (self.zero_ns + since_ns).min(end_ns - 1)..end_ns, root);
        let mut profile = self.stacks.names.tables.clone();
        profile.run = extract.run();
        let mut sampling = extract.sampling();
        extract.add_tasks(&mut profile);
        extract.add_samples(&mut profile, &mut sampling);
        let accounts = extract.accounts();
        sampling.cpu_ns = Some(accounts.total_ns);
        extract.add_threads(&mut profile, &mut sampling, &accounts);
        extract.add_generated_code(&mut profile);
        let limits = extract.limits(&profile, &sampling);
        extract.add_limits(&mut sampling, &limits);
        profile.sampling = Some(sampling);
        let caveats = extract.caveats(&profile, &accounts);
        profile.caveats.splice(..0, caveats);
        profile.findings = findings::of(&profile, &extract.behaviour(&accounts), &limits);
        profile
    }
}

impl<'a> Extract<'a> {
    fn new(session: &'a Session, time: Range<u64>, root: Option<Identity>) -> Self {
        let lived = |ended_ns: Option<u64>| ended_ns.is_none_or(|ended| ended >= time.start);
        let mut covered = FxHashSet::default();
        let mut members = Vec::new();
        for (&key, member) in &session.tasks.members {
            if root.is_none()
                || member.identity() == root
                || member.parent.is_some_and(|parent| covered.contains(&parent))
            {
                covered.insert(key);
                members.extend(lived(member.ended_ns).then_some(key));
            }
        }
        let is_wanted =
            |thread: &Thread| lived(thread.ended_ns) && members.binary_search(&thread.member).is_ok();
        let wanted = session.tasks.threads.iter().filter(|(_, thread)| is_wanted(thread));
        let mut threads: Vec<Key> = wanted.map(|(&key, _)| key).collect();
        threads.sort_unstable();
        let in_time = session.stacks.samples.iter().filter(|sample| time.contains(&sample.time_ns));
        let mut samples: Vec<_> = in_time
            .filter_map(|sample| Some((Id::new(threads.binary_search(&sample.thread).ok()?), sample)))
            .collect();
        samples.sort_by_key(|(_, sample)| sample.time_ns);
        Self { session, time, members, threads, samples }
    }

    fn duration_ns(&self) -> u64 {
        self.time.end - self.time.start
    }

    /// The step that `time_ns` falls in, and the last one for what trails the end.
    fn step_of(&self, time_ns: u64) -> usize {
        ((time_ns.saturating_sub(self.time.start) / self.session.step_ns()) as usize).min(self.steps() - 1)
    }

    fn steps(&self) -> usize {
        model::count_steps(self.duration_ns(), self.session.step_ns())
    }

    fn run(&self) -> model::Run {
        let first = self.members.first().map(|key| &self.session.tasks.members[key]);
        let mut run = start_run(Kind::Inspect, first.map_or_else(String::new, |member| member.name.clone()));
        run.started_unix_ns =
            run.started_unix_ns.map(|now| now.saturating_sub(monotonic_ns() - self.time.start));
        run.duration_ns = Some(self.duration_ns());
        let arguments = first.and_then(|member| member.open()?.arguments().ok()).unwrap_or_default();
        run.arguments = arguments.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        run.settings = vec![("rate".into(), format!("{} Hz", self.session.source.rate_hz))];
        run
    }

    /// What the machine and whycpu had used at the start and at the end.
    fn backdrops(&self) -> Option<[&Backdrop; 2]> {
        let all = &self.session.backdrops;
        let half_step = self.session.step_ns() / 2;
        Some([
            all.get(all.partition_point(|backdrop| backdrop.time_ns + half_step < self.time.start))?,
            all.back()?,
        ])
    }

    fn sampling(&self) -> Sampling {
        let (session, backdrops) = (self.session, self.backdrops());
        Sampling {
            rate_hz: session.source.rate_hz,
            lost_samples: backdrops.map(|[first, last]| last.lost - first.lost),
            step_ns: session.step_ns(),
            sampler: session.sampler(),
            machine_cpus: Some(session.cpus),
            gauges: self.gauges(),
            overhead: backdrops.zip(own_peak_bytes()).map(|([first, last], memory_bytes)| Overhead {
                cpu_ns: last.own_ns.saturating_sub(first.own_ns),
                memory_bytes,
                shares_quota: false,
                paused_ns: last.paused_ns - first.paused_ns,
                longest_pause_ns: session.source.pauses().longest_ns,
            }),
            ..Sampling::default()
        }
    }

    fn add_tasks(&self, profile: &mut Profile) {
        let tasks = &self.session.tasks;
        for member in self.members.iter().map(|key| &tasks.members[key]) {
            profile.processes.add(model::Process {
                pid: member.pid,
                name: member.name.clone(),
                executable: member.executable,
                user: member.user,
            });
        }
        for thread in self.threads.iter().map(|key| &tasks.threads[key]) {
            let process = Id::new(self.members.partition_point(|&key| key < thread.member));
            profile.threads.add(model::Thread { process, tid: thread.tid, name: thread.name.clone() });
        }
    }
}
