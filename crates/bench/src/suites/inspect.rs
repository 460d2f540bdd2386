//! `whycpu inspect` and `watch` against `perf record --call-graph dwarf` and `perf report`.

use crate::bench::{Bench, repository};
use crate::job::{Background, Job};
use crate::table::{self, figure, megabytes, time, times};
use crate::usage::{Usage, size_in};
use anyhow::{Context, Result};
use std::fs;
use std::thread::sleep;
use std::time::{Duration, SystemTime};
use whycpu_linux::process::Process;
use whycpu_profile::{Profile, capture};

pub const SECONDS: u32 = 5;
pub const RATE_HZ: u32 = 293;
/// Long enough for a runtime to start and compile its hot code.
const WARM_UP: Duration = Duration::from_millis(1500);

const RUST: &str = r#"fn main() { loop {
    let map: std::collections::BTreeMap<u64, String> = (0..9973).map(|key| (key * 7919 % 9973, key.to_string())).collect();
    std::hint::black_box(map);
} }"#;
const NODE: &str = "const fib = n => n < 2 ? n : fib(n - 1) + fib(n - 2);
for (;;) Array.from({ length: 2000 }, (_, key) => JSON.stringify({ key })).sort(), fib(24);";
const PYTHON: &str =
    "import json\nwhile True: json.loads(json.dumps(sorted(str(key) for key in range(9973))))";

pub fn run(bench: &Bench) -> Result<()> {
    let loads = repository("crates/whycpu/tests/programs/loads.c");
    bench.job("cc -O2 -g -pthread -o loads").args([loads]).run()?;
    fs::write(bench.path("map.rs"), RUST)?;
    bench.job("rustc -g --edition 2021 map.rs").run()?;
    bench.job("javac -d .").args([repository("crates/whycpu/tests/programs/Loads.java")]).run()?;
    let targets = [
        ("C", bench.job("./loads busy 1")),
        ("Rust, debug build", bench.job("./map")),
        ("Node", bench.job("node -e").args([NODE])),
        ("Python", bench.job("python3 -c").args([PYTHON])),
        ("Java", bench.job("java shop.Loads mixed")),
        ("C, 5,000 threads", bench.job("./loads pool 5000")),
    ];
    table::start(
        &format!(
            "{SECONDS} s of a live process at {RATE_HZ} Hz. The answer is the time from the end of sampling until the report is written. perf's CPU time is that of `perf record --call-graph dwarf` and `perf report` together."
        ),
        &[
            "target",
            "answer",
            "CPU",
            "perf CPU",
            "CPU, perf / whycpu",
            "memory",
            "capture",
            "file, perf / whycpu",
            "whole stacks",
        ],
    );
    for (name, job) in targets.iter().filter(|(name, _)| bench.wants(name)) {
        against_perf(bench, name, &warmed(job)?)?;
    }
    if bench.wants("slowdown") {
        slowdown(bench)?;
    }
    if bench.wants("watch") {
        idle_watch(bench)?;
    }
    Ok(())
}

pub fn warmed(job: &Job) -> Result<Background> {
    let running = job.background()?;
    sleep(WARM_UP);
    Ok(running)
}

/// What it took to sample a process.
pub struct Inspection {
    pub usage: Usage,
    /// From the end of sampling until the report is written.
    pub answer: Duration,
    pub capture_bytes: usize,
    /// The percentage of stacks that reach their thread's root.
    pub whole: Option<f64>,
}

pub fn inspect(bench: &Bench, pid: u32) -> Result<Inspection> {
    let usage = bench
        .whycpu(&format!("inspect {pid} --for {SECONDS}s --rate {RATE_HZ} -q -o run.txt -o run.whycpu"))
        .run()?;
    let bytes = fs::read(bench.path("run.whycpu"))?;
    let profile: Profile = capture::decode(&bytes)?;
    let started = SystemTime::UNIX_EPOCH
        + Duration::from_nanos(profile.run.started_unix_ns.context("the capture has no time")?);
    let ended = started + Duration::from_secs(SECONDS.into());
    // File times come from a clock that lags by up to a tick.
    let answer = fs::metadata(bench.path("run.txt"))?.modified()?.duration_since(ended).unwrap_or_default();
    let samples = profile.count_samples(whycpu_profile::Cost::DEFAULT);
    let whole =
        profile.sampling.as_ref().map(|sampling| 100.0 * sampling.complete_stacks as f64 / samples as f64);
    Ok(Inspection { usage, answer, capture_bytes: bytes.len(), whole })
}

fn against_perf(bench: &Bench, name: &str, target: &Background) -> Result<()> {
    let pid = target.pid();
    let Inspection { usage: ours, answer, capture_bytes, whole } = inspect(bench, pid)?;
    let record = bench.peer(&format!(
        "perf record -e cpu-clock -F {RATE_HZ} --call-graph dwarf -N -p {pid} -- sleep {SECONDS}"
    ));
    let peer = |record: Job| -> Result<(Duration, u64)> {
        let cpu = record.run()?.cpu + bench.job("perf report --stdio").run()?.cpu;
        Ok((cpu, fs::metadata(bench.path("perf.data"))?.len()))
    };
    let (peer_cpu, peer_bytes) = record.map(peer).transpose()?.unzip();
    table::row(
        name,
        &[
            time(answer),
            time(ours.cpu),
            time(peer_cpu),
            times(peer_cpu.map(|cpu| cpu.div_duration_f64(ours.cpu))),
            megabytes(ours.peak_bytes),
            figure(capture_bytes as f64 / 1e3, " kB"),
            times(peer_bytes.map(|size| size as f64 / capture_bytes as f64)),
            figure(whole, "%"),
        ],
    );
    Ok(())
}

/// The best times of `native`, alone and under `sampler`. It times a fixed amount of its own work and prints the
/// microseconds, so that whycpu's start and report are left out.
pub fn best_times(bench: &Bench, sampler: &str, native: &Job) -> Result<[Duration; 2]> {
    let sampled = bench.whycpu(&format!("inspect -q -o run.whycpu --sampler {sampler} --")).around(native);
    let mut best = [Duration::MAX; 2];
    for _ in 0..9 {
        for (best, job) in best.iter_mut().zip([native, &sampled]) {
            *best = Duration::from_micros(job.output()?.trim().parse()?).min(*best);
        }
    }
    Ok(best)
}

pub fn percent_slower([native, sampled]: [Duration; 2]) -> String {
    figure(100.0 * (sampled.div_duration_f64(native) - 1.0), "%")
}

fn slowdown(bench: &Bench) -> Result<()> {
    table::start(
        "The target's slowdown at the default rate: its best wall time for a fixed amount of work.",
        &["sampler", "native", "sampled", "slowdown"],
    );
    for sampler in ["perf", "ptrace"] {
        let best = best_times(bench, sampler, &bench.job("./loads timed 300"))?;
        table::row(sampler, &[time(best[0]), time(best[1]), percent_slower(best)]);
    }
    Ok(())
}

fn idle_watch(bench: &Bench) -> Result<()> {
    const SPAN: Duration = Duration::from_secs(10);
    table::start(
        &format!("`watch` on an idle process, for {SPAN:?} after its start."),
        &["target", "share of a core", "memory", "growth"],
    );
    let idle = bench.job("sleep 1000").background()?;
    for (name, target) in [("a PID", idle.pid().to_string()), ("a name", "sleep".to_owned())] {
        let watching = warmed(&bench.whycpu(&format!("watch {target} --during 1s --before 1s")))?;
        let process = Process::open(watching.pid())?;
        let used = || {
            anyhow::Ok((process.cpu_ns()?, size_in(&process, "status", "VmRSS:").context("watch has ended")?))
        };
        let (before, (), after) = (used()?, sleep(SPAN), used()?);
        let share = 100.0 * (after.0 - before.0) as f64 / SPAN.as_nanos() as f64;
        table::row(
            name,
            &[figure(share, "%"), megabytes(after.1), megabytes(after.1.saturating_sub(before.1))],
        );
    }
    Ok(())
}
