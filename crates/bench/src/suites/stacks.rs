//! `whycpu stacks` against eu-stack, gdb (which is what `pstack` runs), `py-spy dump` and `jstack`.

use crate::bench::{Bench, repository};
use crate::table::{self, megabytes, time, times};
use anyhow::{Context, Result};
use std::thread::sleep;
use std::time::Duration;

/// Long enough for a runtime to start its threads.
const WARM_UP: Duration = Duration::from_secs(2);
const NATIVE_PEERS: [&str; 2] = ["eu-stack -s -i -p", "gdb -q -nx -batch -p"];

const PYTHON: &str = "import threading, time
for _ in range(16): threading.Thread(target=time.sleep, args=[3600]).start()";
const JAVA: &str = "class Sleepers { public static void main(String[] unused) {
    for (int i = 0; i < 16; i++) new Thread(() -> { while (true) java.util.concurrent.locks.LockSupport.park(); }).start();
} }";

pub fn run(bench: &Bench) -> Result<()> {
    let waits = repository("crates/whycpu/tests/programs/waits.c");
    bench.job("cc -O2 -g -pthread -o waits").args([waits]).run()?;
    std::fs::write(bench.path("Sleepers.java"), JAVA)?;
    let targets = [
        ("C, 17 threads", bench.job("./waits crowd 16"), NATIVE_PEERS),
        ("C, 1,001 threads", bench.job("./waits crowd 1000"), NATIVE_PEERS),
        (
            "Python, 17 threads",
            bench.job("python3 -c").args([PYTHON]),
            ["py-spy dump -p", "py-spy dump --native -p"],
        ),
        ("Java, 16 threads", bench.job("java Sleepers.java"), ["jstack", "jcmd"]),
    ];
    table::start(
        "The time until every thread's stack is printed, with lines. The peer is the faster of two.",
        &["target", "whycpu stacks", "peer", "its time", "peer / whycpu", "whycpu's memory", "its memory"],
    );
    for (name, job, peers) in targets.iter().filter(|(name, ..)| bench.wants(name)) {
        let target = job.background()?;
        sleep(WARM_UP);
        let pid = target.pid();
        let [first, second] = peers.map(|peer| {
            let rest: &[&str] = match peer.split(' ').next() {
                Some("gdb") => &["-ex", "thread apply all backtrace"],
                Some("jcmd") => &["Thread.print"],
                _ => &[],
            };
            bench.peer(&format!("{peer} {pid}")).map(|job| job.args(rest))
        });
        let ours = bench.whycpu(&format!("stacks {pid}"));
        let [ours, first, second] = bench.compare([Some(&ours), first.as_ref(), second.as_ref()])?;
        let ours = ours.context("it was not timed")?;
        let timed = peers.iter().zip([first, second]).filter_map(|(peer, usage)| Some((peer, usage?)));
        let (peer, theirs) = timed.min_by_key(|(_, usage)| usage.wall).unzip();
        let cells = [
            time(ours.wall),
            peer.and_then(|line| line.split(" -").next()).unwrap_or("none").to_owned(),
            time(theirs.as_ref().map(|usage| usage.wall)),
            times(theirs.as_ref().map(|usage| usage.wall.div_duration_f64(ours.wall))),
            megabytes(ours.peak_bytes),
            megabytes(theirs.map(|usage| usage.peak_bytes)),
        ];
        table::row(name, &cells);
    }
    Ok(())
}
