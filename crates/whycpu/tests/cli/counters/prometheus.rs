//! `serve` as Prometheus and its tools see it.

use super::serve::{Server, body, request};
use super::words;
use crate::support::{Outcome, Running, Sandbox, checkout, eventually};
use serde_json::Value;
use std::fs::{self, File};
use whycpu_profile::{Count, CountedEvent, Counters, Place, Readings};
use whycpu_render::prometheus::{Dialect, Section, exposition};

const RULES: &str = "packaging/prometheus/whycpu.rules.yml";

/// Has the reference readers check the files `text` and `open`, which hold one dialect each.
#[track_caller]
pub fn assert_readable(sandbox: &Sandbox, text: &str, open: &str) {
    let input = |name| File::open(sandbox.path(name)).unwrap();
    Outcome::of(sandbox.command("promtool").args(["check", "metrics"]).stdin(input(text))).expect_status(0);
    let parse = "import sys, prometheus_client.openmetrics.parser as p; assert len(list(p.text_fd_to_metric_families(sys.stdin))) > 3";
    Outcome::of(sandbox.command("/usr/bin/python3").args(["-c", parse]).stdin(input(open))).expect_status(0);
}

#[test]
#[ignore = "needs root, promtool and python3-prometheus-client"]
fn both_dialects_pass_their_readers() {
    let sandbox = Sandbox::new();
    let server =
        Server::start(&sandbox, "--all -e cs,cs,faults:u,faults:k,software/config=2,name=x\"y\\z/,cycles");
    fs::write(sandbox.path("text"), body(&server.get("/metrics", ""))).unwrap();
    fs::write(
        sandbox.path("open"),
        body(&server.get("/metrics", "Accept: application/openmetrics-text\r\n")),
    )
    .unwrap();
    assert_readable(&sandbox, "text", "open");
}

#[test]
#[ignore = "needs promtool and python3-prometheus-client"]
fn the_name_of_each_vendor_event_makes_a_valid_family() {
    let tables = ["amd", "arm", "intel"].map(|vendor| {
        fs::read_to_string(checkout(&format!("crates/counters/src/catalog/tables/{vendor}.txt"))).unwrap()
    });
    let rows = tables.iter().flat_map(|table| table.lines()).filter(|line| !line.starts_with('#'));
    let event = |name: &str| CountedEvent {
        name: name.into(),
        canonical: name.into(),
        description: "An event".into(),
        unit: String::new(),
        scale: 1.0,
        hardware: true,
        user_only: false,
        problem: None,
    };
    let events: Vec<_> = rows.filter_map(|row| row.split(' ').next()).map(event).collect();
    let counts = vec![Count { value: Some(1), enabled_ns: 1, running_ns: 1 }; events.len()];
    let section = Section {
        prefix: "whycpu",
        label: "cpu",
        events: (0..events.len()).collect(),
        metrics: Vec::new(),
        counters: &Counters { events, ..Counters::default() },
        rows: vec![("0".into(), Readings { place: Place::Cpu(0), counts, metrics: Vec::new() })],
    };
    let sandbox = Sandbox::new();
    for (file, dialect) in [("text", Dialect::Prometheus), ("open", Dialect::OpenMetrics)] {
        fs::write(sandbox.path(file), exposition(true, std::slice::from_ref(&section), dialect)).unwrap();
    }
    assert_readable(&sandbox, "text", "open");
}

#[test]
#[ignore = "needs root and Prometheus"]
fn prometheus_scrapes_it_and_evaluates_the_example_rules() {
    let sandbox = Sandbox::new();
    Outcome::of(sandbox.command("promtool").args(["check", "rules", "--lint-fatal"]).arg(checkout(RULES)))
        .expect_status(0);
    let server = Server::start(&sandbox, "");
    let configuration = format!(
        "global: {{scrape_interval: 1s, evaluation_interval: 1s}}\nrule_files: [{:?}]\n\
         scrape_configs: [{{job_name: whycpu, static_configs: [{{targets: [{:?}]}}]}}]\n",
        checkout(RULES),
        server.address
    );
    fs::write(sandbox.path("prometheus.yml"), configuration).unwrap();
    let mut command = sandbox.command("prometheus");
    command.args(words(
        "--config.file=prometheus.yml --storage.tsdb.path=data --web.listen-address=127.0.0.1:0",
    ));
    let _prometheus = Running::start(command.stderr(File::create(sandbox.path("log")).unwrap()));
    let address = eventually(|| {
        let log = sandbox.text("log");
        let announced =
            log.split_once("\"Listening on\" address=").and_then(|(_, rest)| rest.split_once('\n'));
        announced.map(|(address, _)| address.to_owned()).ok_or(log.clone())
    });

    let query = "GET /api/v1/query?query=instance:whycpu_context_switches_per_cpu:rate5m HTTP/1.0\r\n\r\n";
    let rate = |response: &str| {
        let answer: Value = serde_json::from_str(body(response)).ok()?;
        answer["data"]["result"][0]["value"][1].as_str()?.parse::<f64>().ok()
    };
    eventually(|| {
        let response = request(&address, query);
        rate(&response).filter(|&rate| rate > 0.0).ok_or(response)
    });
}
