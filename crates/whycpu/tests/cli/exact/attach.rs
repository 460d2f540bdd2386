//! Attaching to a live process, and ending a measurement early.

use super::*;
use crate::support::{Running, WHYCPU, assert_contains};
use std::io::{BufRead, BufReader};
use std::process::Stdio;

#[test]
fn a_live_process_is_counted_under_its_true_callers() {
    let sandbox = Sandbox::new();
    let mut server = Server::start(&sandbox);
    for engine in ["translate", "step"] {
        sandbox
            .run(&["exact", &server.pid, "--for", "1s", "--engine", engine, "-o", "run.whycpu"])
            .expect_status(0);
        let profile = sandbox.capture("run.whycpu");
        addresses(&profile);
        let paths = paths(&profile);
        assert!(paths.keys().any(|path| path.contains(";compute;fibonacci")), "{paths:#?}");
        assert!(!profile.exact.unwrap().complete && server.is_left_alone());
        server.check();
    }
}

#[test]
fn a_hundred_attaches_do_no_harm() {
    let sandbox = Sandbox::new();
    let mut server = Server::start(&sandbox);
    for round in 0..100 {
        sandbox
            .run(&["exact", &server.pid, "--for", &format!("{}ms", 1 + round % 20), "-q", "-o", "run.json"])
            .expect_status(0);
        assert!(server.is_left_alone());
    }
    server.check();
}

#[test]
fn a_command_goes_on_natively_after_the_time_is_up() {
    let sandbox = Sandbox::new();
    let script = "until [ -e run.json ]; do sleep 0.01; done; grep -c memfd /proc/$$/maps; exit 7";
    let outcome = sandbox
        .run(&["exact", "--for", "100ms", "-o", "run.json", "--", "sh", "-c", script])
        .expect_status(7);
    assert_eq!((&*outcome.stdout, &sandbox.json("run.json")["complete"]), ("0\n", &false.into()));
}

#[test]
fn an_interrupt_writes_the_result_and_waits_for_the_command() {
    let sandbox = Sandbox::new();
    let script = "kill -INT $PPID; until [ -e run.json ]; do sleep 0.01; done; exit 7";
    sandbox.run(&["exact", "-o", "run.whycpu", "-o", "run.json", "--", "sh", "-c", script]).expect_status(7);
    assert_eq!(sandbox.capture("run.whycpu").run.ending, whycpu_profile::Ending::Interrupted);
}

#[test]
fn a_child_that_outlives_the_command_is_let_go() {
    let sandbox = Sandbox::new();
    let script = "(until [ -e run.json ]; do sleep 0.01; done; grep -c memfd /proc/self/maps) &";
    assert_eq!(
        sandbox.run(&["exact", "-o", "run.json", "--", "sh", "-c", script]).expect_status(0).stdout,
        "0\n"
    );
    assert_eq!(sandbox.json("run.json")["complete"], false);
    assert_contains(&sandbox.json("run.json")["caveats"].to_string(), "outlived the first process");
}

#[test]
#[ignore = "needs the right to attach"]
fn the_children_that_a_live_process_has_are_counted_or_named() {
    let sandbox = Sandbox::new();
    Server::build(&sandbox);
    // A grandchild that works, and a child that has a tracer already.
    let script = "exec 3<&0; (./server <&3; :) & $0 exact --for 1h -q -o other.json -- ./server <&3 & wait";
    let mut shell = sandbox.command("sh");
    let mut family =
        Running::start(shell.args(["-c", script, WHYCPU]).stdin(Stdio::piped()).stdout(Stdio::piped()));
    let pids: Vec<_> =
        BufReader::new(family.0.stdout.take().unwrap()).lines().take(2).map(Result::unwrap).collect();
    let summary = sandbox.summary(&["exact", "-q", "--for", "1s", &family.pid()]);
    assert!(cost_and_calls(&summary, "fibonacci").1 > 0);
    assert!(
        pids.iter().any(|pid| summary["caveats"].to_string().contains(&format!("{pid} (server)"))),
        "{summary}"
    );
    drop(family.0.stdin.take());
    assert!(family.0.wait().unwrap().success());
}
