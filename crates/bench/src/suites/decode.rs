//! `whycpu decode` against libipt's block decoder and `perf script`, on traces that `whycpu trace` writes.

#[path = "../../../whycpu/tests/cli/decode/perf_data.rs"]
#[allow(dead_code, reason = "the tests use more of it")]
mod perf_data;

use crate::bench::{Bench, repository};
use crate::table::{self, figure, megabytes, time, times};
use crate::usage::Usage;
use crate::workloads;
use anyhow::{Context, Result, ensure};
use perf_data::{ANY_CPU, PerfData, Stamp};
use std::fs::{self, File};
use std::path::PathBuf;
use whycpu_pt::sideband::Sideband;

/// Names a raw trace from real hardware, `NAME.pt` with `NAME.sideband` beside it, for one more row.
const RECORDING: &str = "WHYCPU_BENCH_RECORDING";
const PROGRAMS: [&str; 3] = ["cc1", "python", "sqlite"];
const LARGE_BYTES: u64 = 1 << 30;

const COLUMNS: [&str; 8] = [
    "trace",
    "size",
    "instructions",
    "whycpu",
    "whycpu, one job",
    "libipt",
    "libipt / whycpu",
    "libipt / one job",
];

pub fn run(bench: &Bench) -> Result<()> {
    if let Some(compiler) = bench.peer("cc -O2 -o libipt") {
        compiler.args([repository("crates/whycpu/tests/programs/libipt.c")]).args(["-lipt"]).run()?;
    }
    table::start("Decoding: whycpu to a profile, libipt's block decoder to a count. Wall time.", &COLUMNS);
    if let Some(trace) = std::env::var_os(RECORDING).filter(|_| bench.wants("recording")) {
        summary(bench, "real recording", fs::canonicalize(trace).context(RECORDING)?)?;
    }
    let workloads = workloads::prepare(bench)?;
    for workload in
        workloads.iter().filter(|it| PROGRAMS.contains(&it.name.as_str()) && bench.wants(&it.name))
    {
        bench.whycpu("trace -q -o run.pt --").around(&workload.native).run()?;
        summary(bench, &workload.name, bench.path("run.pt"))?;
    }
    bench.whycpu("trace -q -o run.pt -- /usr/bin/python3 -c pass").run()?;
    if bench.wants("listing") {
        listing(bench)?;
    }
    if bench.wants("memory") {
        memory(bench)?;
    }
    Ok(())
}

fn gain(ours: &Option<Usage>, theirs: &Option<Usage>) -> String {
    times(ours.as_ref().zip(theirs.as_ref()).map(|(ours, theirs)| theirs.wall.div_duration_f64(ours.wall)))
}

fn wall(usage: &Option<Usage>) -> String {
    time(usage.as_ref().map(|usage| usage.wall))
}

fn summary(bench: &Bench, name: &str, trace: PathBuf) -> Result<()> {
    let [all, one] = ["", "--jobs 1"]
        .map(|jobs| bench.whycpu(&format!("decode --summary -o run.json {jobs}")).args([&trace]));
    let libipt =
        bench.peer("./libipt blocks").map(|peer| peer.args([&trace, &trace.with_extension("sideband")]));
    let [all, one, peer] = bench.compare([Some(&all), Some(&one), libipt.as_ref()])?;
    let summary: serde_json::Value = serde_json::from_slice(&fs::read(bench.path("run.json"))?)?;
    let instructions = summary["instructions"].as_u64().context("the summary has no count")?;
    if let Some(libipt) = libipt {
        let counted = libipt.output()?;
        let theirs: u64 = counted.split(' ').next().unwrap_or_default().parse()?;
        let agrees = if summary["errors"] == 0 { instructions == theirs } else { instructions >= theirs };
        ensure!(agrees, "{name}: whycpu found {instructions} instructions, and libipt {counted}");
    }
    let (size, millions) = (megabytes(trace.metadata()?.len()), figure(instructions as f64 / 1e6, " M"));
    table::row(
        name,
        &[size, millions, wall(&all), wall(&one), wall(&peer), gain(&all, &peer), gain(&one, &peer)],
    );
    Ok(())
}

fn listing(bench: &Bench) -> Result<()> {
    let mut sideband = Sideband::default();
    sideband.read(&fs::read_to_string(bench.path("run.sideband"))?)?;
    sideband
        .mappings
        .iter_mut()
        .for_each(|mapping| mapping.path = bench.path(&mapping.path).display().to_string());
    let (mut file, at) = (PerfData::new(false), Stamp { pid: 1, tid: 1, cpu: ANY_CPU, time: 1 });
    file.exec(at, "python3", &sideband.mappings);
    file.trace(at, &fs::read(bench.path("run.pt"))?, usize::MAX);
    fs::write(bench.path("perf.data"), file.finish(false))?;

    let (ours, perf) = (bench.whycpu("decode perf.data -o run.json"), bench.peer("perf script --call-trace"));
    let [ours, perf] = bench.compare([Some(&ours), perf.as_ref()])?;
    let caption = "The call listing: whycpu lists calls and returns, `perf script --call-trace` calls.";
    table::start(caption, &["trace", "whycpu", "perf", "perf / whycpu"]);
    table::row("python3 -c pass", &[wall(&ours), wall(&perf), gain(&ours, &perf)]);
    Ok(())
}

fn memory(bench: &Bench) -> Result<()> {
    let mut large = File::create(bench.path("run.large"))?;
    while large.metadata()?.len() < LARGE_BYTES {
        std::io::copy(&mut File::open(bench.path("run.pt"))?, &mut large)?;
    }
    let usage = bench.whycpu("decode --summary run.large").run()?;
    table::start(
        "A large trace: that of `python3 -c pass`, over and over.",
        &["size", "whycpu", "peak memory"],
    );
    table::row(&megabytes(large.metadata()?.len()), &[time(usage.wall), megabytes(usage.peak_bytes)]);
    Ok(())
}
