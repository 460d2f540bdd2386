//! Puts a profile together from a stretch of a session.

mod accounts;
mod caveats;
mod dump;
mod extract;
mod gauges;
mod generated;
mod limits;
mod naming;
mod samples;
mod threads;
mod waits;

pub use extract::Extract;

use crate::findings;
use whycpu_linux::machine::{monotonic_ns, start_run};
use whycpu_linux::usage::own_peak_bytes;
use whycpu_profile::{self as model, Corrections, Id, Kind, Overhead, Profile, Sampling};

impl Extract<'_> {
    /// The profile of the stretch, with its caveats and findings. `triggered_ns` is when in it `watch` fired.
    pub fn profile(&self, triggered_ns: Option<u64>, corrections: &Corrections) -> Profile {
        let mut profile = self.recorder.namer.symbols.tables.clone();
        (profile.run, profile.corrections) = (self.run(), corrections.clone());
        self.add_tasks(&mut profile);
        let accounts = self.accounts();
        profile.sampling =
            Some(Sampling { cpu_ns: Some(accounts.total_ns), triggered_ns, ..self.sampling() });
        self.add_samples(&mut profile, &accounts);
        self.locate(&mut profile);
        let mut sampling = profile.sampling.take().unwrap_or_default();
        self.add_threads(&mut profile, &mut sampling, &accounts);
        self.add_generated_code(&mut profile);
        let limits = self.limits(&profile, &sampling);
        self.add_limits(&mut sampling, &limits);
        profile.sampling = Some(sampling);
        let caveats = self.caveats(&profile, &accounts);
        profile.caveats.splice(..0, caveats);
        profile.findings = findings::of(&profile, &self.behaviour(&accounts), &limits);
        let waiting = findings::of_waiting(&self.waiting(&profile));
        findings::rank_in(&mut profile.findings, waiting);
        profile
    }

    fn run(&self) -> model::Run {
        let first = self.processes.first().map(|key| &self.tracker.tasks.processes[key]);
        let mut run = start_run(
            Kind::Inspect,
            first.map_or_else(String::new, |process| process.complete(&process.name).to_owned()),
        );
        run.started_unix_ns =
            run.started_unix_ns.map(|now| now.saturating_sub(monotonic_ns() - self.time.start));
        run.duration_ns = Some(self.duration_ns());
        let arguments = first.and_then(|process| process.open()?.arguments().ok()).unwrap_or_default();
        run.arguments = arguments.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        run.settings = vec![("rate".into(), format!("{} Hz", self.source.rate_hz))];
        run
    }

    fn sampling(&self) -> Sampling {
        let span = self.steps.span(self.time.start);
        Sampling {
            rate_hz: self.source.rate_hz,
            lost_samples: span.map(|[first, last]| last.lost_records - first.lost_records),
            step_ns: self.steps.length_ns,
            sampler: self.source.sampler(),
            machine_cpus: Some(self.tracker.cpus),
            complete_stacks: self.samples.iter().filter(|(_, sample)| sample.is_complete).count() as u64,
            gauges: self.gauges(),
            overhead: span.zip(own_peak_bytes()).map(|([first, last], memory_bytes)| Overhead {
                cpu_ns: last.own_ns.saturating_sub(first.own_ns),
                memory_bytes,
                shares_quota: false,
                paused_ns: last.paused_ns - first.paused_ns,
                longest_pause_ns: self.source.pauses().longest_ns,
            }),
            ..Sampling::default()
        }
    }

    fn add_tasks(&self, profile: &mut Profile) {
        let tasks = &self.tracker.tasks;
        for process in self.processes.iter().map(|key| &tasks.processes[key]) {
            profile.processes.add(model::Process {
                pid: process.pid,
                name: process.complete(&process.name).to_owned(),
                title: process.names.title.clone(),
                executable: process.executable.module,
                user: process.user,
            });
        }
        for thread in self.threads.iter().map(|key| &tasks.threads[key]) {
            let process = Id::new(self.processes.partition_point(|&key| key < thread.process));
            let name = tasks.processes[&thread.process].name_of(thread).to_owned();
            profile.threads.add(model::Thread { process, tid: thread.tid, name });
        }
    }
}
