//! `whycpu trace` on a plain program against uftrace on the same one built with `-pg`.

use crate::bench::{Bench, median, repository};
use crate::job::Job;
use crate::table::{self, figure, megabytes, time, times};
use anyhow::{Context, Result, ensure};
use std::fs;
use std::time::Duration;
use whycpu_profile::capture;

const RUNS: usize = 5;

const COLUMNS: [&str; 8] = [
    "run",
    "the calls",
    "slowdown",
    "added to a call",
    "whole command",
    "its CPU time",
    "memory",
    "stored for a call",
];

pub fn run(bench: &Bench) -> Result<()> {
    compare(bench, "recursion.c", "of one function", "", "")
}

/// The same with the arguments and results of one function.
pub fn with_arguments(bench: &Bench) -> Result<()> {
    let (integers, strings) =
        ("-A fibonacci@arg1 -R fibonacci@retval", "-A handle@arg1,arg2/s -R handle@retval");
    compare(bench, "recursion.c", "of one function, each with its values", "--args fibonacci", integers)?;
    compare(
        bench,
        "requests.c",
        "of three functions, one with an integer and a string",
        "--args handle",
        strings,
    )
}

fn compare(bench: &Bench, program: &str, what: &str, flags: &str, peer_flags: &str) -> Result<()> {
    let source = [repository(&format!("crates/bench/{program}"))];
    let debug = if flags.is_empty() { "" } else { "-g" };
    bench.job(&format!("cc -O1 {debug} -o plain")).args(&source).run()?;
    bench.job("cc -O1 -pg -o instrumented").args(&source).run()?;
    let native = bench.job("./plain");
    let whycpu = bench.whycpu(&format!("trace -q -o run.whycpu {flags} -- ./plain"));
    let uftrace = bench.peer(&format!("uftrace record -d run.uftrace {peer_flags} ./instrumented"));
    let jobs = [Some(&native), Some(&whycpu), uftrace.as_ref()];
    let usages = bench.compare(jobs)?;

    let (calls, baseline) = own_time(&native)?;
    let each = |total: f64| total / calls as f64;
    let saved = fs::read(bench.path("run.whycpu"))?;
    let recorded = capture::decode(&saved)?.total_calls();
    ensure!(recorded >= calls, "whycpu recorded only {recorded} of {calls} calls");
    let peer_bytes = uftrace.as_ref().map(|_| folder_bytes(bench, "run.uftrace")).transpose()?;
    let stored = [None, Some(saved.len() as u64), peer_bytes];

    table::start(&format!("Tracing {calls} calls {what}, which the program times itself."), &COLUMNS);
    for (index, name) in ["native", "whycpu", "uftrace"].into_iter().enumerate() {
        let (Some(job), Some(usage)) = (jobs[index], &usages[index]) else { continue };
        let traced = (index > 0).then(|| own_time(job)).transpose()?.map(|(_, took)| took);
        let cells = [
            time(traced.unwrap_or(baseline)),
            times(traced.map(|took| took.div_duration_f64(baseline))),
            figure(traced.map(|took| each(took.saturating_sub(baseline).as_nanos() as f64)), " ns"),
            time(usage.wall),
            time(usage.cpu),
            megabytes(usage.peak_bytes),
            figure(stored[index].map(|bytes| each(bytes as f64)), " bytes"),
        ];
        table::row(name, &cells);
    }
    Ok(())
}

/// The program's calls, and their median time by its own clock.
fn own_time(job: &Job) -> Result<(u64, Duration)> {
    let (mut calls, mut runs) = (0, Vec::new());
    for _ in 0..RUNS {
        let output = job.output()?;
        let (count, nanoseconds) = output.trim().split_once(' ').context("the program told no time")?;
        calls = count.parse()?;
        runs.push(Duration::from_nanos(nanoseconds.parse()?));
    }
    Ok((calls, median(runs.into_iter()).context("it was not timed")?))
}

fn folder_bytes(bench: &Bench, name: &str) -> Result<u64> {
    fs::read_dir(bench.path(name))?.map(|entry| Ok(entry?.metadata()?.len())).sum()
}
