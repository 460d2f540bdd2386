//! `whycpu report`, `diff` and the HTML page: on real captures against their peers, and at scale.

use crate::bench::{Bench, repository};
use crate::synthetic::{self, Size};
use crate::table::{self, figure, megabytes, time, times};
use crate::usage::Usage;
use crate::workloads;
use anyhow::{Context, Result};
use std::fs;
use whycpu_profile::{Profile, capture};

pub fn run(bench: &Bench) -> Result<()> {
    scaling(bench)?;
    let workloads = workloads::prepare(bench)?;
    let mut real = Vec::new();
    for (command, name) in [("exact", "python"), ("exact", "cc1"), ("exact", "node"), ("inspect", "python")] {
        let row = format!("{command}-{name}");
        let workload =
            workloads.iter().find(|workload| workload.name == name).context("a workload is missing")?;
        if bench.wants(&row) {
            bench.whycpu(&format!("{command} -q -o {row}.whycpu --")).around(&workload.native).run()?;
            real.push(row);
        }
    }
    peers(bench, &real)?;
    if bench.wants("5-million-calls") {
        save(
            bench,
            "5-million-calls",
            &synthetic::traced(Size { threads: 2, functions: 500, events: 5_000_000 }),
        )?;
        real.push("5-million-calls".into());
    }
    pages(bench, &real)
}

fn save(bench: &Bench, name: &str, profile: &Profile) -> Result<()> {
    Ok(fs::write(bench.path(&format!("{name}.whycpu")), capture::encode(profile)?)?)
}

fn size(bench: &Bench, file: &str) -> Result<String> {
    Ok(megabytes(fs::metadata(bench.path(file))?.len()))
}

fn timed(bench: &Bench, line: &str) -> Result<Usage> {
    let [usage] = bench.compare([Some(&bench.whycpu(line))])?;
    usage.context("it was not timed")
}

/// The larger size of each kind makes a capture of nearly 10 MB.
fn scaling(bench: &Bench) -> Result<()> {
    let columns = [
        "kind",
        "capture",
        "time",
        "memory",
        "ten times the threads, functions and events",
        "time",
        "memory",
        "time ratio",
        "memory ratio",
    ];
    table::start("The text report on generated captures.", &columns);
    let kinds = [
        ("exact", synthetic::counted as fn(_) -> _, 100_000),
        ("inspect", synthetic::sampled, 130_000),
        ("trace", synthetic::traced, 190_000),
    ];
    for (kind, generate, events) in
        kinds.into_iter().filter(|(kind, ..)| bench.wants(&format!("scaling-{kind}")))
    {
        let mut cells = Vec::new();
        let [small, large] = [1, 10].map(|factor| {
            save(
                bench,
                kind,
                &generate(Size { threads: 10 * factor, functions: 3000 * factor, events: events * factor }),
            )?;
            let usage = timed(bench, &format!("report {kind}.whycpu"))?;
            cells.extend([
                size(bench, &format!("{kind}.whycpu"))?,
                time(usage.wall),
                megabytes(usage.peak_bytes),
            ]);
            anyhow::Ok(usage)
        });
        let (small, large) = (small?, large?);
        cells.push(times(large.wall.div_duration_f64(small.wall)));
        cells.push(times(large.peak_bytes as f64 / small.peak_bytes as f64));
        table::row(kind, &cells);
    }
    Ok(())
}

/// Each peer reads our own export of the same capture.
fn peers(bench: &Bench, captures: &[String]) -> Result<()> {
    let columns = [
        "capture",
        "size",
        "report",
        "diff",
        "callgrind_annotate / report",
        "pprof -top / report",
        "pprof -diff_base / diff",
    ];
    table::start("Reading real captures: wall time.", &columns);
    for name in captures {
        bench.whycpu(&format!("report {name}.whycpu -q -o callgrind.out -o a.pprof")).run()?;
        let ours = [format!("report {name}.whycpu"), format!("diff {name}.whycpu {name}.whycpu")]
            .map(|line| bench.whycpu(&line));
        let pprof = "go tool pprof -symbolize=none -top";
        let peers = [
            "callgrind_annotate --auto=no callgrind.out",
            &format!("{pprof} a.pprof"),
            &format!("{pprof} -diff_base a.pprof a.pprof"),
        ];
        let peers = peers.map(|line| bench.peer(line));
        let [report, diff, annotate, top, base] = bench
            .compare([
                Some(&ours[0]),
                Some(&ours[1]),
                peers[0].as_ref(),
                peers[1].as_ref(),
                peers[2].as_ref(),
            ])?
            .map(|usage| usage.map(|usage| usage.wall));
        let ratios = [annotate.zip(report), top.zip(report), base.zip(diff)];
        let ratios = ratios.map(|pair| times(pair.map(|(peer, ours)| peer.div_duration_f64(ours))));
        table::row(
            name,
            &[&[size(bench, &format!("{name}.whycpu"))?, time(report), time(diff)][..], &ratios].concat(),
        );
    }
    Ok(())
}

fn pages(bench: &Bench, captures: &[String]) -> Result<()> {
    let columns = ["capture", "page", "written in", "ready in", "median frame", "95th percentile"];
    table::start("The HTML page in headless Chromium, while its first graph zooms.", &columns);
    for name in captures {
        let written = timed(bench, &format!("report {name}.whycpu -q -o page.html"))?;
        let printed =
            bench.job("node").args([repository("crates/bench/frames.js"), "page.html".into()]).output();
        let printed = printed.context("this needs Chromium, and `npm ci` in the checkout")?;
        let in_browser = printed.split_whitespace().map(|number| figure(number.parse::<f64>().ok(), " ms"));
        table::row(
            name,
            &[size(bench, "page.html")?, time(written.wall)]
                .into_iter()
                .chain(in_browser)
                .collect::<Vec<_>>(),
        );
    }
    Ok(())
}
