//! `whycpu exact --simulate` against callgrind and cachegrind, all three simulating the same caches, and branches.

use crate::bench::Bench;
use crate::table::{self, geometric_mean, megabytes, time, times};
use crate::workloads::{self, Workload};
use anyhow::{Result, bail, ensure};

/// Valgrind's flags for the caches that whycpu simulates by default.
pub const PEER_CACHES: &str = "--cache-sim=yes --I1=32768,8,64 --D1=32768,8,64 --LL=8388608,16,64";

const COLUMNS: [&str; 7] = [
    "program",
    "native",
    "whycpu / native",
    "callgrind / whycpu",
    "cachegrind / whycpu",
    "whycpu memory",
    "callgrind memory",
];

pub fn run(bench: &Bench) -> Result<()> {
    let workloads = workloads::prepare(bench)?;
    for (set, caption) in [("nine", "The nine workloads"), ("others", "Six other programs")] {
        table::start(&format!("{caption}: wall time, and peak memory of all processes."), &COLUMNS);
        let mut ratios: [Vec<f64>; 3] = Default::default();
        for workload in workloads.iter().filter(|workload| workload.set == set && bench.wants(&workload.name))
        {
            ratios.iter_mut().zip(measure(bench, workload)?).for_each(|(column, ratio)| column.extend(ratio));
        }
        let [slowdown, callgrind, cachegrind] = ratios.map(|column| times(geometric_mean(&column)));
        table::row(
            "**geometric mean**",
            &[String::new(), slowdown, callgrind, cachegrind, String::new(), String::new()],
        );
    }
    Ok(())
}

/// Prints one row, and returns its three ratios.
fn measure(bench: &Bench, Workload { name, native, .. }: &Workload) -> Result<[Option<f64>; 3]> {
    let whycpu = bench.whycpu("exact --simulate -o run.whycpu --").around(native);
    let [callgrind, cachegrind] = ["callgrind", "cachegrind"].map(|tool| {
        let peer = bench
            .peer(&format!("valgrind --tool={tool} --{tool}-out-file=peer --branch-sim=yes {PEER_CACHES}"));
        peer.map(|peer| peer.around(native))
    });
    let [Some(native), Some(ours), callgrind, cachegrind] =
        bench.compare([Some(native), Some(&whycpu), callgrind.as_ref(), cachegrind.as_ref()])?
    else {
        bail!("{name} was not timed");
    };
    ensure!(
        ours.output_hash == native.output_hash,
        "the output of {name} under whycpu differs from its native one"
    );
    let gains =
        [&callgrind, &cachegrind].map(|peer| peer.as_ref().map(|peer| peer.wall.div_duration_f64(ours.wall)));
    let ratios = [Some(ours.wall.div_duration_f64(native.wall)), gains[0], gains[1]];
    let [slowdown, over_callgrind, over_cachegrind] = ratios.map(times);
    let sizes = (megabytes(ours.peak_bytes), megabytes(callgrind.map(|peer| peer.peak_bytes)));
    table::row(name, &[time(native.wall), slowdown, over_callgrind, over_cachegrind, sizes.0, sizes.1]);
    Ok(ratios)
}
