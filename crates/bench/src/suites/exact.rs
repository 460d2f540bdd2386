//! `whycpu exact` against the native program and callgrind, each writing its profile to a file.

use crate::bench::Bench;
use crate::table::{self, geometric_mean, megabytes, time, times};
use crate::workloads::{self, Workload};
use anyhow::{Result, bail, ensure};

/// Each table's set of programs, its caption, and whether names have to be read afresh.
const TABLES: [(&str, &str, bool); 4] = [
    ("nine", "The nine workloads", false),
    ("others", "Six other programs", false),
    ("start-up", "Start-up", false),
    ("start-up", "Start-up with an empty cache of names", true),
];

const COLUMNS: [&str; 9] = [
    "program",
    "native",
    "whycpu",
    "whycpu / native",
    "callgrind / native",
    "callgrind / whycpu",
    "whycpu memory",
    "callgrind memory",
    "memory, whycpu / callgrind",
];

pub fn run(bench: &Bench) -> Result<()> {
    let workloads = workloads::prepare(bench)?;
    let mut failures = 0;
    for (set, caption, is_cold) in TABLES {
        let chosen = workloads.iter().filter(|workload| workload.set == set && bench.wants(&workload.name));
        let mut ratios: [Vec<f64>; 4] = Default::default();
        let mut whole = true;
        for (index, workload) in chosen.enumerate() {
            if index == 0 {
                table::start(&format!("{caption}: wall time, and peak memory of all processes."), &COLUMNS);
            }
            match measure(bench, workload, is_cold) {
                Ok(row) => ratios.iter_mut().zip(row).for_each(|(column, ratio)| column.extend(ratio)),
                Err(error) => {
                    eprintln!("{}: {error:#}", workload.name);
                    (whole, failures) = (false, failures + 1);
                }
            }
        }
        if whole && ratios[0].len() > 1 {
            let [ours, theirs, gain, memory] = ratios.map(|column| times(geometric_mean(&column)));
            let none = String::new;
            table::row("**geometric mean**", &[none(), none(), ours, theirs, gain, none(), none(), memory]);
        }
    }
    ensure!(failures == 0, "{failures} of the programs failed");
    Ok(())
}

/// Prints one row, and returns its four ratios.
fn measure(
    bench: &Bench,
    Workload { name, native, .. }: &Workload,
    is_cold: bool,
) -> Result<[Option<f64>; 4]> {
    let whycpu = bench.whycpu("exact -o run.whycpu --").around(native);
    let whycpu = if is_cold { whycpu.cold() } else { whycpu };
    let callgrind = bench.peer("valgrind --tool=callgrind --callgrind-out-file=run.callgrind");
    let callgrind = callgrind.map(|peer| peer.around(native));
    let [Some(native), Some(ours), peer] =
        bench.compare([Some(native), Some(&whycpu), callgrind.as_ref()])?
    else {
        bail!("it was not timed");
    };
    ensure!(ours.output_hash == native.output_hash, "its output under whycpu differs from its native output");
    let peer = peer.as_ref();
    let ratios = [
        Some(ours.wall.div_duration_f64(native.wall)),
        peer.map(|peer| peer.wall.div_duration_f64(native.wall)),
        peer.map(|peer| peer.wall.div_duration_f64(ours.wall)),
        peer.map(|peer| ours.peak_bytes as f64 / peer.peak_bytes as f64),
    ];
    let [slowdown, peer_slowdown, gain, memory] = ratios.map(times);
    let sizes = (megabytes(ours.peak_bytes), megabytes(peer.map(|peer| peer.peak_bytes)));
    table::row(
        name,
        &[time(native.wall), time(ours.wall), slowdown, peer_slowdown, gain, sizes.0, sizes.1, memory],
    );
    Ok(ratios)
}
