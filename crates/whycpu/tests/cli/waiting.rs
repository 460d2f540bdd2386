//! The cost `waiting_ns`.

use crate::loads::{number, start};
use crate::support::{Outcome, Sandbox, WHYCPU, assert_contains, eventually, named};
use serde_json::Value;

fn waited(summary: &Value, function: &str) -> f64 {
    let row = summary["functions"].as_array().unwrap().iter().find(|row| row["name"] == function);
    row.map_or(0.0, |row| number(&row["costs"]["waiting_ns"]["inclusive"]))
}

#[test]
#[ignore = "needs the right to attach"]
fn waits_are_shared_out_as_the_program_itself_measures_them() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("waits.c", &[]);
    for period_us in ["100000", "2000"] {
        let running = start(sandbox.command(&program).args(["split", period_us]));
        // A busy machine leaves whycpu few looks, so it gets more time.
        let is_right = |span: &&str| {
            let summary = sandbox.summary(&["inspect", &running.pid(), "--for", span, "-q", "-o", "a.txt"]);
            let (long, short) = (waited(&summary, "wait_long"), waited(&summary, "wait_short"));
            assert!(long + short <= number(&summary["duration_ns"]));
            // Waits far shorter than the queue for a CPU cannot be timed: whycpu stands in that queue too.
            let is_starved =
                2e9 * number(&summary["threads"][0]["waiting_seconds"]) > number(&summary["duration_ns"]);
            (period_us == "2000" && is_starved && short > 0.0 && long > 0.0)
                || sandbox.text("share")[..6]
                    .parse()
                    .is_ok_and(|own: f64| (long / (long + short) - own).abs() < 0.07)
        };
        assert!(["1s", "3s", "9s", "27s"].iter().any(is_right), "{}", sandbox.text("a.txt"));
        assert_contains(&sandbox.text("a.txt"), "% in usleep from wait_short");
    }
}

#[test]
#[ignore = "needs perf events, and the right to attach"]
fn waits_are_a_cost_of_their_own_in_every_view() {
    let sandbox = Sandbox::new();
    let running = start(sandbox.command(sandbox.compile("waits.c", &[])).args(["crowd", "3"]));
    let summary = eventually(|| {
        let summary = sandbox.summary(&["inspect", &running.pid(), "--for", "1s", "-q", "-o", "a.whycpu"]);
        if summary["samples"] != 0 { Ok(summary) } else { Err("no sample".to_owned()) }
    });
    let duration = number(&summary["duration_ns"]);
    assert!((waited(&summary, "idle") / duration - 3.0).abs() < 0.01, "{summary:#}");
    assert_eq!(named(&summary["functions"], "idle")["inclusive"], 0);
    assert_eq!(named(&summary["functions"], "compute")["inclusive"], summary["samples"]);
    assert_eq!([&summary["complete_stacks"], &summary["costs"]["samples"]], [&summary["samples"]; 2]);

    let part = sandbox.summary(&["report", "a.whycpu", "--from", "250ms", "--to", "750ms"]);
    assert!((waited(&part, "idle") / 1.5e9 - 1.0).abs() < 0.001, "{part:#}");
    assert_eq!(part["complete_stacks"], part["samples"]);

    let report =
        |flags: &[&str]| sandbox.run(&[&["report", "a.whycpu"], flags].concat()).expect_status(0).stdout;
    assert!(!report(&["--format", "folded", "-o", "-"]).contains(";idle;"));
    let folded = report(&["--cost", "waiting_ns", "--format", "folded", "-o", "-"]);
    assert!(folded.contains(";idle;") && !folded.contains("compute"), "{folded}");
    assert_contains(report(&["--cost", "waiting_ns"]).lines().next().unwrap(), "of its waiting time, 100");
    for file in ["a.html", "a.pprof", "a.pftrace", "a.firefox.json", "callgrind.out"] {
        report(&["--cost", "waiting_ns", "-o", file]);
    }
}

#[test]
#[ignore = "needs root"]
fn waits_that_may_not_be_read_still_count_and_a_caveat_says_why() {
    let sandbox = Sandbox::new();
    std::fs::copy(WHYCPU, sandbox.path("whycpu")).unwrap();
    let running =
        start(sandbox.as_nobody(sandbox.compile("waits.c", &["-DUNDUMPABLE"])).args(["crowd", "2"]));
    let arguments = ["inspect", &running.pid(), "--for", "500ms", "-o", "a.json"];
    let report =
        Outcome::of(sandbox.as_nobody(sandbox.path("whycpu")).args(arguments)).expect_status(0).stdout;
    assert_contains(&report, "Threads that wait have no stacks");
    let summary = sandbox.json("a.json");
    assert!(number(&summary["costs"]["waiting_ns"]) > 1.9 * number(&summary["duration_ns"]), "{summary:#}");
}
