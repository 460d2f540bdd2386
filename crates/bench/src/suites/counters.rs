//! `whycpu stat` against `perf stat`, and `whycpu serve` against node_exporter, on the same events.

use crate::bench::{Bench, median};
use crate::job::Job;
use crate::table::{self, figure, megabytes, time, times};
use crate::usage::{Usage, size_in};
use anyhow::{Context, Result, ensure};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::{Duration, Instant};
use whycpu_linux::process::Process;

/// The software events that node_exporter's perf collector counts.
const EVENTS: &str = "page-faults,context-switches,cpu-migrations,minor-faults,major-faults";
const SCRAPES: usize = 1000;

pub fn run(bench: &Bench) -> Result<()> {
    table::start(
        "Counters, against perf stat and node_exporter.",
        &["case", "whycpu", "peer", "whycpu / peer"],
    );
    let both = |ours: &str, theirs: &str| {
        let [ours, theirs] = bench.compare([Some(&bench.whycpu(ours)), bench.peer(theirs).as_ref()])?;
        anyhow::Ok((ours.context("whycpu was not timed")?, theirs))
    };
    if bench.wants("start-up") {
        let (ours, theirs) = both("stat -e task-clock -- true", "perf stat -e task-clock -- true")?;
        time_row(
            "start-up: `stat -e task-clock -- true`, wall time",
            ours.wall,
            theirs.as_ref().map(|peer| peer.wall),
        );
        memory_row("start-up: peak memory", ours.peak_bytes, theirs.map(|peer| peer.peak_bytes));
    }
    if bench.wants("interval") {
        let (ours, theirs) = both(
            &format!("stat -a --per-cpu --interval 10ms -e {EVENTS} -- sleep 1.5"),
            &format!("perf stat -a -A -I 10 -e {EVENTS} -- sleep 1.5"),
        )?;
        time_row(
            "interval: each CPU every 10 ms for 1.5 s, CPU time",
            ours.cpu,
            theirs.map(|Usage { cpu, .. }| cpu),
        );
    }
    if bench.wants("serve") {
        serve(bench)?;
    }
    if bench.wants("agreement") {
        agreement(bench)?;
    }
    Ok(())
}

fn time_row(name: &str, ours: Duration, theirs: Option<Duration>) {
    table::row(name, &[time(ours), time(theirs), times(theirs.map(|theirs| ours.div_duration_f64(theirs)))]);
}

fn memory_row(name: &str, ours: u64, theirs: Option<u64>) {
    table::row(
        name,
        &[megabytes(ours), megabytes(theirs), times(theirs.map(|theirs| ours as f64 / theirs as f64))],
    );
}

fn agreement(bench: &Bench) -> Result<()> {
    let subject = bench.job("python3 -c bytes(10**8).upper()");
    bench.whycpu("stat -e page-faults -o counts.json --").around(&subject).run()?;
    let summary: serde_json::Value = serde_json::from_slice(&std::fs::read(bench.path("counts.json"))?)?;
    let ours = summary["counters"][0]["count"].as_f64().context("whycpu counted nothing")?;
    let count = |perf: Job| {
        let line = perf.around(&subject).output()?;
        line.split(',').next().and_then(|count| count.parse::<f64>().ok()).context("perf counted nothing")
    };
    let theirs = bench.peer("perf stat -x , --log-fd 1 -e page-faults --").map(count).transpose()?;
    table::row(
        "agreement: page faults of a command",
        &[figure(ours, ""), figure(theirs, ""), times(theirs.map(|theirs| ours / theirs))],
    );
    Ok(())
}

fn serve(bench: &Bench) -> Result<()> {
    let exporter = "prometheus-node-exporter --collector.disable-defaults --collector.perf \
                    --web.disable-exporter-metrics --web.listen-address";
    let ours = scrape_often(bench.whycpu(&format!("serve -e {EVENTS} --listen")))?;
    let theirs = bench.peer(exporter).map(scrape_often).transpose()?;
    time_row("serve: one scrape", ours.0, theirs.map(|(time, _)| time));
    memory_row(&format!("serve: peak memory over {SCRAPES} scrapes"), ours.1, theirs.map(|(_, bytes)| bytes));
    Ok(())
}

/// Starts a server whose last flag takes an address. Gives the median time of a scrape, and its peak memory.
fn scrape_often(server: Job) -> Result<(Duration, u64)> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let server = server.args([address.to_string()]).background()?;
    let mut connection = BufReader::new(connect(address)?);
    let times = (0..SCRAPES).map(|_| {
        let started = Instant::now();
        let body = scrape(&mut connection)?;
        let took = started.elapsed();
        ensure!(body.contains("context_switches_total{"), "the server counts nothing; run as root");
        Ok(took)
    });
    let time = median(times.collect::<Result<Vec<_>>>()?.into_iter());
    time.zip(size_in(&Process::open(server.pid())?, "status", "VmHWM:")).context("the server ended")
}

fn connect(address: SocketAddr) -> Result<TcpStream> {
    let attempt =
        |_| TcpStream::connect(address).inspect_err(|_| std::thread::sleep(Duration::from_millis(20))).ok();
    (0..500).find_map(attempt).context("the server did not start")
}

/// One request on a connection that stays open, as Prometheus makes it.
fn scrape(connection: &mut BufReader<TcpStream>) -> Result<String> {
    connection.get_mut().write_all(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n")?;
    let mut length = None;
    for header in connection.lines().map_while(Result::ok).take_while(|line| !line.is_empty()) {
        length = length
            .or(header.to_lowercase().strip_prefix("content-length: ").and_then(|bytes| bytes.parse().ok()));
    }
    let mut body = String::new();
    match length {
        Some(length) => _ = connection.take(length).read_to_string(&mut body)?,
        None => {
            while !body.ends_with("0\r\n\r\n") {
                ensure!(connection.read_line(&mut body)? > 0, "the server hung up");
            }
        }
    }
    Ok(body)
}
