//! `stat` on this machine, with the events that need no PMU.

use super::{assert_near, row, total, words};
use crate::support::{Outcome, Running, Sandbox, WHYCPU, assert_contains, named};
use serde_json::Value;
use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

const PAGES: u64 = 20_000;

fn with_program() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.compile("counted.c", &[]);
    sandbox
}

/// Attaches to a process with waiting threads, lets them work once counting has begun, and gives the summary.
fn attached(flags: &str) -> Value {
    let sandbox = with_program();
    let mut command = sandbox.command("./counted");
    let mut target = Running::start(
        command.args(["threads", &PAGES.to_string()]).stdin(Stdio::piped()).stdout(Stdio::piped()),
    );
    target.0.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    let line = format!("stat -e page-faults --interval 20ms --for 2m -o a.json {flags} {}", target.pid());
    let mut whycpu = Running::start(sandbox.command(WHYCPU).args(words(&line)).stdout(Stdio::piped()));
    let mut lines = BufReader::new(whycpu.0.stdout.take().unwrap());
    while !lines.fill_buf().unwrap().is_empty() {
        drop(target.0.stdin.take());
        lines.skip_until(b'\n').unwrap();
    }
    assert!(whycpu.0.wait().unwrap().success());
    sandbox.json("a.json")
}

#[test]
fn a_bad_request_is_refused_before_the_command_runs() {
    let sandbox = Sandbox::new();
    for (flags, message) in [
        ("-e page-fault", "did you mean page-faults?"),
        ("-M cash", "unknown metric"),
        ("--interval 10us", "shortest"),
        ("--interval 1s --repeat 2", "cannot be used with"),
        ("-o a.folded", "call stacks"),
    ] {
        sandbox.run(&words(&format!("stat {flags} -- touch ran"))).expect_error(125, message);
    }
    assert!(!sandbox.path("ran").exists());
    sandbox.run(&words("stat -a 1")).expect_error(2, "cannot be used with");
}

#[test]
#[ignore = "needs perf events"]
fn a_command_keeps_its_output_and_status() {
    let sandbox = Sandbox::new();
    let outcome = sandbox.run(&["stat", "--", "sh", "-c", "echo hello; exit 7"]).expect_status(7);
    assert_eq!(outcome.stdout, "hello\n");
    assert_contains(&outcome.stderr, "elapsed cycles");
    sandbox.run(&["stat", "--", "sh", "-c", "kill -9 $$"]).expect_status(137);
    sandbox.run(&words("stat -- no-such-command")).expect_error(127, "cannot find");
    let outlived = sandbox.run(&["stat", "--for", "1ms", "--", "sh", "-c", "sleep 0.2; exit 3"]);
    outlived.expect_error(3, "task-clock");
}

#[test]
#[ignore = "needs perf"]
fn counts_agree_with_perf_and_include_children() {
    let sandbox = with_program();
    let command = ["--", "sh", "-c", "./counted faults 20000; ./counted faults 20000"];
    let ours =
        total(&sandbox.summary(&[&words("stat -e page-faults")[..], &command].concat()), "page-faults");
    let perf = Outcome::of(sandbox.command("perf").args(words("stat -x , -e page-faults")).args(command));
    assert_near(ours, perf.stderr.split(',').next().unwrap().parse().unwrap(), 0.002);
    assert_near(ours, 2 * PAGES, 0.02);
}

#[test]
#[ignore = "needs root"]
fn tracepoints_count_exactly() {
    let line = "stat -e syscalls:sys_enter_writ?,syscalls:sys_exit_write -- dd if=/dev/zero of=/dev/null count=777 status=none";
    let summary = Sandbox::new().summary(&words(line));
    assert_eq!(
        ["syscalls:sys_enter_write", "syscalls:sys_exit_write"].map(|event| total(&summary, event)),
        [777; 2]
    );
}

#[test]
#[ignore = "needs perf events"]
fn instructions_are_counted_or_null_with_one_explanation() {
    let sandbox = with_program();
    let text = sandbox
        .run(&words("stat -o a.json -e instructions:u,cycles:u,faults -- ./counted loop 50000000"))
        .expect_status(0)
        .stderr;
    let summary = sandbox.json("a.json");
    assert!(total(&summary, "faults") > 0);
    if summary["pmu"] == true && summary["caveats"].as_array().unwrap().is_empty() {
        assert_near(total(&summary, "instructions:u"), 100_000_000, 0.02);
    } else if summary["pmu"] == false {
        assert!(row(&summary, "instructions:u", None)["count"].is_null());
        assert_eq!((text.matches("no PMU").count(), text.matches("whycpu exact").count()), (1, 1), "{text}");
    } else {
        assert_contains(&text, "\n! ");
    }
}

#[test]
#[ignore = "needs perf events"]
fn a_live_process_is_counted_with_its_old_and_new_threads_until_it_ends() {
    let summary = attached("");
    assert_near(total(&summary, "page-faults"), 3 * PAGES, 0.01);
    assert_eq!(summary["ending"], "gone");
    let intervals =
        summary["intervals"].as_array().unwrap().iter().map(|interval| total(interval, "page-faults"));
    assert_eq!(intervals.sum::<u64>(), total(&summary, "page-faults"));
}

#[test]
#[ignore = "needs perf events"]
fn each_thread_gets_its_own_count() {
    let summary = attached("--per-thread");
    for name in ["first", "=second"] {
        assert_near(total(named(&summary["threads"], name), "page-faults"), PAGES, 0.01);
    }
    assert_near(total(&summary, "page-faults"), 3 * PAGES, 0.01);
}

#[test]
#[ignore = "needs perf events"]
fn rows_that_miss_brief_threads_say_so() {
    let sandbox = Sandbox::new();
    let summary = sandbox.summary(&[
        "stat",
        "--per-thread",
        "-e",
        "task-clock",
        "--",
        &sandbox.loads(),
        "churn",
        "300",
    ]);
    assert!(summary["caveats"].to_string().contains("rows miss"), "{:#}", summary["caveats"]);
}

#[test]
#[ignore = "needs perf events"]
fn a_command_split_by_cpu_is_not_scaled_up_on_each() {
    let summary = with_program().summary(&words("stat --per-cpu -e page-faults -- ./counted threads 20000"));
    let rows = summary["counters"].as_array().unwrap().iter().filter(|row| !row["cpu"].is_null());
    assert_eq!(rows.map(|row| row["count"].as_u64().unwrap()).sum::<u64>(), total(&summary, "page-faults"));
    assert_near(total(&summary, "page-faults"), 3 * PAGES, 0.01);
}

#[test]
#[ignore = "needs perf events"]
fn repeated_runs_give_their_mean_and_spread() {
    let sandbox = with_program();
    let growing = "echo >> runs; ./counted faults $(($(wc -l < runs) * 10000)); exit 1";
    let text = sandbox
        .run(&[&words("stat -o a.json -e faults --repeat 3 -- sh -c")[..], &[growing]].concat())
        .expect_status(1)
        .stderr;
    let summary = sandbox.json("a.json");
    assert_near(total(&summary, "faults"), 20_000, 0.05);
    assert_near(row(&summary, "faults", None)["stddev"].as_f64().unwrap() as u64, 10_000, 0.01);
    assert!(text.contains("mean of 3 runs") && text.contains('±'), "{text}");
}

#[test]
#[ignore = "needs root"]
fn the_machine_streams_intervals_and_stops_at_a_closed_pipe() {
    let sandbox = Sandbox::new();
    let line =
        format!("{WHYCPU} stat -a --per-cpu -e cs --interval 5ms --for 1h --format csv -o - | head -n 9");
    let outcome = Outcome::of(sandbox.command("bash").args(["-o", "pipefail", "-c", &line])).expect_status(0);
    assert_eq!((outcome.stdout.matches("\ninterval,").count(), outcome.stderr.as_str()), (8, ""));
}
