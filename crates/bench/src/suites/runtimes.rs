//! Each language's runtime under `whycpu inspect`, against py-spy and rbspy, and Python's functions under `exact`.

use super::inspect::{Inspection, RATE_HZ, SECONDS, best_times, inspect, percent_slower, warmed};
use crate::bench::{Bench, repository};
use crate::table::{self, figure, megabytes, time, times};
use anyhow::{Context, Result};
use std::fs;

/// Takes the number of rounds, and prints their microseconds.
const PYTHON: &str = "import json, sys, time
def names(count): return sorted(str(key) for key in range(count))
began = time.perf_counter()
for _ in range(int(sys.argv[1])): json.loads(json.dumps(names(9973)))
print(int(1e6 * (time.perf_counter() - began)))";
/// Programs for `exact`, from the fewest calls to the most.
const COUNTED: [(&str, &str); 5] = [
    ("start-up", "pass"),
    ("a loop without calls", "def loop():\n    s = 0\n    for n in range(10_000_000): s += n & 3\nloop()"),
    (
        "ast and difflib",
        "import ast, difflib\ntext = open(ast.__file__).read()\nfor _ in range(3): list(difflib.ndiff(text.split('\\n')[:600], ast.unparse(ast.parse(text)).split('\\n')[:600]))",
    ),
    ("generators and keys", "for _ in range(20): sorted((n * n for n in range(200_000)), key=lambda n: -n)"),
    ("recursion", "def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)\nfib(33)"),
];

pub fn run(bench: &Bench) -> Result<()> {
    sampled(bench)?;
    counted(bench)
}

fn sampled(bench: &Bench) -> Result<()> {
    let tools =
        std::env::var("WHYCPU_TOOLS").context("WHYCPU_TOOLS must name the folder that .ci/run fills")?;
    let programs = repository("crates/whycpu/tests/programs");
    for script in ["loads.js", "loads.php", "loads.rb"] {
        fs::copy(programs.join(script), bench.path(script))?;
    }
    fs::write(bench.path("loads.py"), PYTHON)?;
    bench.job("javac -d .").args([programs.join("Loads.java")]).run()?;
    bench.job("").args([programs.join("build-dotnet.sh")]).run()?;
    let py_spy = format!("py-spy record --native -r {RATE_HZ} -d {SECONDS} -f raw -o peer.txt -p");
    // rbspy knows each patch release by its number, though they are laid out alike.
    let rbspy = format!(
        "rbspy record --silent -r {RATE_HZ} -d {SECONDS} --format collapsed -f peer.txt --raw-file raw.gz --force-version 4.0.0 -p"
    );
    // Each has the arguments for work without end, and for a fixed amount.
    let runtimes = [
        ("Python 3.13", "python/3.13/bin/python3 loads.py", ["1000000000", "200"], Some(&py_spy)),
        ("Java 25", "java/25/bin/java shop.Loads", ["mixed", "timed"], None),
        ("Node 26", "nodejs/26/bin/node loads.js", ["mixed", "timed"], None),
        ("Ruby 4.0", "ruby/4.0/bin/ruby loads.rb", ["chores", "split 2000"], Some(&rbspy)),
        ("Ruby 4.0, YJIT", "ruby/4.0/bin/ruby --yjit loads.rb", ["chores", "split 5000"], Some(&rbspy)),
        ("PHP 8.5", "php/8.5/bin/php loads.php", ["chores", "split 10000"], None),
        (".NET 10", "dotnet/10/lib/dotnet/dotnet Loads.dll", ["mixed", "split 1500"], None),
    ];
    table::start(
        &format!(
            "{SECONDS} s of a live process at {RATE_HZ} Hz, beside `py-spy record --native` and `rbspy record` at that rate."
        ),
        &[
            "runtime",
            "slowdown",
            "answer",
            "memory",
            "whole stacks",
            "CPU",
            "peer's CPU",
            "CPU, whycpu / peer",
        ],
    );
    for (name, program, [endless, fixed], peer) in runtimes.into_iter().filter(|(name, ..)| bench.wants(name))
    {
        let job = |arguments| bench.job(&format!("{tools}/{program} {arguments}"));
        let best = best_times(bench, "perf", &job(fixed))?;
        let target = warmed(&job(endless))?;
        let Inspection { usage, answer, whole, .. } = inspect(bench, target.pid())?;
        let peer = peer.and_then(|peer| bench.peer(&format!("{peer} {}", target.pid())));
        let peer_cpu = peer.map(|peer| peer.run()).transpose()?.map(|usage| usage.cpu);
        let cells = [
            percent_slower(best),
            time(answer),
            megabytes(usage.peak_bytes),
            figure(whole, "%"),
            time(usage.cpu),
            time(peer_cpu),
            times(peer_cpu.map(|cpu| usage.cpu.div_duration_f64(cpu))),
        ];
        table::row(name, &cells);
    }
    Ok(())
}

fn counted(bench: &Bench) -> Result<()> {
    table::start(
        "`exact` on Debian's Python, with Python's functions and with `--native`: wall time.",
        &["program", "alone", "--native", "with functions", "with / --native"],
    );
    for (name, script) in COUNTED.into_iter().filter(|(name, _)| bench.wants(name)) {
        let alone = bench.job("/usr/bin/python3 -c").args([script]);
        let [native, whole] = ["--native", ""]
            .map(|flag| bench.whycpu(&format!("exact -q -o run.whycpu {flag} --")).around(&alone));
        let walls = bench.compare([&alone, &native, &whole].map(Some))?.map(|usage| Some(usage?.wall));
        let ratio = walls[2].zip(walls[1]).map(|(whole, native)| whole.div_duration_f64(native));
        table::row(name, &[time(walls[0]), time(walls[1]), time(walls[2]), times(ratio)]);
    }
    Ok(())
}
