//! `whycpu report` on other tools' files, against the fastest viewer of each format.

use crate::bench::Bench;
use crate::table::{self, megabytes, time, times};
use crate::workloads;
use anyhow::{Context, Result};
use std::fs;

/// A file, and the two programs that read it.
struct Case {
    file: &'static str,
    /// The command that makes the file of the workload, whose command line follows it unless Node runs it itself.
    producer: &'static str,
    workload: &'static str,
    /// The file's name follows it.
    viewer: &'static str,
}

/// A viewer in JavaScript, as Chrome's is, takes at least as long as parsing the file, which `require` does.
#[rustfmt::skip]
const CASES: [Case; 5] = [
    Case { file: "callgrind.out", workload: "python", viewer: "callgrind_annotate --auto=no",
           producer: "valgrind -q --tool=callgrind --callgrind-out-file=callgrind.out" },
    Case { file: "cachegrind.out", workload: "python", viewer: "cg_annotate --auto=no",
           producer: "valgrind -q --tool=cachegrind --cachegrind-out-file=cachegrind.out" },
    Case { file: "a.pprof", workload: "cc1", viewer: "go tool pprof -symbolize=none -top",
           producer: "whycpu exact -q -o a.pprof --" },
    Case { file: "a.folded", workload: "cc1", viewer: "inferno-flamegraph",
           producer: "whycpu exact -q -o a.folded --" },
    Case { file: "cpuprofile.json", workload: "node", viewer: "node --eval 0 --require",
           producer: "node --cpu-prof --cpu-prof-interval=50 --cpu-prof-name=cpuprofile.json objects.js" },
];

pub fn run(bench: &Bench) -> Result<()> {
    let workloads = workloads::prepare(bench)?;
    let columns = ["file", "size", "report", "memory", "viewer", "its time", "its memory", "viewer / report"];
    table::start("Opening other tools' files: wall time.", &columns);
    for Case { file, producer, workload, viewer } in CASES.into_iter().filter(|case| bench.wants(case.file)) {
        let native =
            &workloads.iter().find(|it| it.name == workload).context("a workload is missing")?.native;
        match producer.split_once(' ') {
            Some(("whycpu", flags)) => bench.whycpu(flags).around(native),
            Some(("node", _)) => bench.job(producer),
            _ => bench.job(producer).around(native),
        }
        .run()?;
        let (ours, theirs) =
            (bench.whycpu(&format!("report {file}")), bench.peer(&format!("{viewer} ./{file}")));
        let usages = bench.compare([Some(&ours), theirs.as_ref()])?;
        let [wall, their_wall] = usages.each_ref().map(|usage| usage.as_ref().map(|it| it.wall));
        let [memory, their_memory] = usages.map(|usage| megabytes(usage.map(|it| it.peak_bytes)));
        let ratio = times(their_wall.zip(wall).map(|(theirs, ours)| theirs.div_duration_f64(ours)));
        let size = megabytes(fs::metadata(bench.path(file))?.len());
        table::row(
            file,
            &[size, time(wall), memory, format!("`{viewer}`"), time(their_wall), their_memory, ratio],
        );
    }
    Ok(())
}
