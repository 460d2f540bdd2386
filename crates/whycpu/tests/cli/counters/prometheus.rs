//! `serve` as Prometheus and its tools see it.

use super::serve::{Server, body, request};
use crate::support::{Outcome, Running, Sandbox, checkout};
use serde_json::Value;
use std::fs::{self, File};
use std::net::TcpListener;
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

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
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let mut command = sandbox.command("prometheus");
    command.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address",
        &address,
    ]);
    let _prometheus = Running::start(command.stderr(Stdio::null()));

    let query = "GET /api/v1/query?query=instance:whycpu_context_switches_per_cpu:rate5m HTTP/1.0\r\n\r\n";
    let recorded = (0..1200).find_map(|_| {
        sleep(Duration::from_millis(100));
        let answer: Value = serde_json::from_str(body(&request(&address, query))).ok()?;
        answer["data"]["result"][0]["value"][1].as_str()?.parse::<f64>().ok()
    });
    assert!(recorded.unwrap() > 0.0);
}
