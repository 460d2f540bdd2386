//! `serve` as an HTTP server.

use super::words;
use crate::support::{Running, Sandbox, WHYCPU, assert_contains};
use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::thread;
use whycpu_linux::process::Process;

/// A `whycpu serve` on a free port of loopback.
pub struct Server {
    pub address: String,
    process: Running,
}

impl Server {
    pub fn start(sandbox: &Sandbox, flags: &str) -> Self {
        Self::start_by(sandbox.command(WHYCPU), flags)
    }

    pub fn start_by(mut whycpu: Command, flags: &str) -> Self {
        let mut process =
            Running::start(whycpu.args(words("serve --listen 0")).args(words(flags)).stderr(Stdio::piped()));
        let mut lines = BufReader::new(process.0.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
        let address =
            lines.find_map(|line| Some(line.strip_prefix("Serving http://")?.split_once('/')?.0.to_owned()));
        Self { address: address.unwrap(), process }
    }

    pub fn get(&self, target: &str, headers: &str) -> String {
        request(&self.address, &format!("GET {target} HTTP/1.0\r\n{headers}\r\n"))
    }

    fn resident_bytes(&self) -> u64 {
        let statm = Process::open(self.process.0.id()).unwrap().read("statm").unwrap();
        statm.split(' ').nth(1).unwrap().parse::<u64>().unwrap() * 4096
    }
}

/// The whole response, or as much of it as came before the connection failed.
pub fn request(address: &str, text: &str) -> String {
    let mut response = String::new();
    if let Ok(mut stream) = TcpStream::connect(address) {
        let _ = stream.write_all(text.as_bytes());
        let _ = stream.read_to_string(&mut response);
    }
    response
}

pub fn body(response: &str) -> &str {
    response.split_once("\r\n\r\n").map_or("", |(_, body)| body)
}

/// The value of each series.
pub fn samples(exposition: &str) -> HashMap<&str, f64> {
    let lines =
        exposition.lines().filter(|line| !line.starts_with('#')).map(|line| line.rsplit_once(' ').unwrap());
    lines.map(|(series, value)| (series, value.parse().unwrap())).collect()
}

/// Checks that no counter of one scrape is missing from the next, or lower there.
#[track_caller]
pub fn assert_never_backwards(scrapes: &[String]) {
    for pair in scrapes.windows(2) {
        let later = samples(&pair[1]);
        for (series, value) in samples(&pair[0]).into_iter().filter(|(series, _)| series.contains("_total{"))
        {
            assert!(
                later.get(series).is_some_and(|later| *later >= value),
                "{series} was {value}, then:\n{}",
                pair[1]
            );
        }
    }
}

#[test]
fn a_bad_address_is_refused() {
    Sandbox::new().run(&words("serve --listen 127.0.0.1")).expect_error(2, "an address and a port");
}

#[test]
#[ignore = "needs root"]
fn concurrent_scrapers_each_see_counters_that_only_rise() {
    let server = Server::start(&Sandbox::new(), "--window 10ms");
    assert!(server.address.starts_with("127.0.0.1:"));
    let scrape_often = || {
        let scrapes: Vec<String> = (0..50).map(|_| body(&server.get("/metrics", "")).to_owned()).collect();
        assert_never_backwards(&scrapes);
        let clock = |scrape| samples(scrape)["whycpu_cpu_clock_seconds_total{cpu=\"0\",event=\"cpu-clock\"}"];
        assert!(clock(&scrapes[49]) > clock(&scrapes[0]));
    };
    thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(scrape_often)));
}

#[test]
#[ignore = "needs root"]
fn a_scrape_chooses_its_groups_and_dialect() {
    let server = Server::start(&Sandbox::new(), "-e cs,sched:sched_switch");
    for query in ["group=other", "collect%5B%5D=other&collect[]=tlb"] {
        let chosen = server.get(&format!("/metrics?{query}"), "");
        assert!(
            chosen.contains("whycpu_sched_sched_switch_total{") && !chosen.contains("context_switches"),
            "{chosen}"
        );
        assert_contains(&chosen, "\nwhycpu_pmu_present ");
    }
    assert!(server.get("/metrics?group=nope", "").starts_with("HTTP/1.0 400"));
    assert!(server.get("/other", "").starts_with("HTTP/1.0 404"));
    assert!(request(&server.address, "POST /metrics HTTP/1.0\r\n\r\n").starts_with("HTTP/1.0 405"));
    let open = server.get("/metrics", "Accept: application/openmetrics-text; version=1.0.0\r\n");
    assert!(open.contains("# TYPE whycpu_context_switches counter\n") && open.ends_with("# EOF\n"), "{open}");
}

#[test]
#[ignore = "needs root"]
fn slow_oversized_and_malformed_requests_neither_stall_it_nor_grow_it() {
    let server = Server::start(&Sandbox::new(), "");
    let before = server.resident_bytes();
    let unfinished = format!("GET /metrics HTTP/1.1\r\nX: {}", "x".repeat(12_000));
    let unread = "GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n".repeat(200);
    let hold = |index| {
        let mut stream = TcpStream::connect(&server.address).unwrap();
        let _ = stream.write_all(if index % 10 == 0 { &unread } else { &unfinished }.as_bytes());
        stream
    };
    let _held: Vec<TcpStream> = (0..600).map(hold).collect();
    for bad in [
        format!("GET /metrics HTTP/1.1\r\nX: {}", "x".repeat(20 << 20)),
        "\0\x01 nonsense\r\n\r\n".to_owned(),
    ] {
        assert!(!request(&server.address, &bad).contains("200 OK"));
    }
    assert_contains(&server.get("/metrics", ""), "200 OK");
    assert!(server.resident_bytes() < before + (12 << 20), "from {before} to {}", server.resident_bytes());
}
