//! How well instructions, gungraun's formula and estimated cycles predict the ratio of two programs' times.

use crate::bench::{Bench, repository};
use crate::job::Job;
use crate::table::{self, geometric_mean, times};
use anyhow::{Context, Result, bail};

const COLUMNS: [&str; 6] = ["pair", "time", "instructions", "gungraun", "whycpu", "whycpu --simulate"];
const SETS: [(&str, &str); 2] = [
    ("fitted", "The pairs that the weights were fitted to"),
    ("unseen", "Pairs that they were not fitted to"),
];

/// What each column after the time has for one program.
type Figures = [Option<f64>; 4];

pub fn run(bench: &Bench) -> Result<()> {
    let source = repository("crates/bench/pairs.c");
    bench.job("cc -O2 -o pairs").args([source]).args(["-lm", "-pthread"]).run()?;
    let listing = bench.job("./pairs").output()?;
    for (set, caption) in SETS {
        table::start(&format!("{caption}: the second program over the first."), &COLUMNS);
        let mut errors: [Vec<f64>; 4] = Default::default();
        let names = listing.lines().filter_map(|line| line.strip_prefix(set)).map(str::trim);
        for name in names.filter(|name| bench.wants(name)) {
            let [first, second] = [0, 1].map(|variant| bench.job(&format!("./pairs {name} {variant}")));
            let [Some(before), Some(after)] = bench.compare([Some(&first), Some(&second)])? else {
                bail!("{name} was not timed");
            };
            let measured = after.wall.div_duration_f64(before.wall);
            let (before, after) = (figures(bench, &first)?, figures(bench, &second)?);
            let predicted: Figures = std::array::from_fn(|column| Some(after[column]? / before[column]?));
            for (errors, predicted) in errors.iter_mut().zip(predicted) {
                errors.extend(predicted.map(|predicted| (predicted / measured).max(measured / predicted)));
            }
            table::row(name, &[Some(measured)].into_iter().chain(predicted).map(times).collect::<Vec<_>>());
        }
        let means = errors.map(|errors| times(geometric_mean(&errors)));
        table::row(
            "**off by, geometric mean**",
            &[String::new()].into_iter().chain(means).collect::<Vec<_>>(),
        );
    }
    Ok(())
}

fn figures(bench: &Bench, program: &Job) -> Result<Figures> {
    let costs = |flags: &str| -> Result<serde_json::Value> {
        bench.whycpu(&format!("exact -q -o run.json {flags} --")).around(program).run()?;
        Ok(serde_json::from_slice::<serde_json::Value>(&std::fs::read(bench.path("run.json"))?)?["costs"]
            .take())
    };
    let (plain, simulated) = (costs("")?, costs("--simulate")?);
    let cycles = [&plain, &simulated].map(|costs| costs["estimated_cycles"].as_f64());
    Ok([plain["instructions"].as_f64(), gungraun(bench, program)?, cycles[0], cycles[1]])
}

/// First-level hits, 5 for each last-level hit, and 35 for each access of memory, as callgrind counts them.
fn gungraun(bench: &Bench, program: &Job) -> Result<Option<f64>> {
    let line =
        format!("valgrind --tool=callgrind --callgrind-out-file=peer {}", super::simulate::PEER_CACHES);
    let Some(callgrind) = bench.peer(&line) else { return Ok(None) };
    callgrind.around(program).run()?;
    let file = std::fs::read_to_string(bench.path("peer"))?;
    let totals =
        file.lines().find_map(|line| line.strip_prefix("totals:")).context("callgrind wrote no totals")?;
    let totals: Vec<f64> = totals.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
    // Each of these is for instructions, reads and writes.
    let [accesses, misses, far] = [0, 3, 6].map(|start| totals.iter().skip(start).take(3).sum::<f64>());
    Ok(Some(accesses - misses + 5.0 * (misses - far) + 35.0 * far))
}
