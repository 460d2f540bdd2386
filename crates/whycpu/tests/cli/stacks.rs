//! `whycpu stacks`.

use crate::loads::start;
use crate::support::{Running, Sandbox, assert_contains, checkout, eventually, named};
use serde_json::Value;
use whycpu_linux::process::Process;

fn with_frame<'a>(rows: &'a Value, name: &str) -> Vec<&'a Value> {
    let has_it = |row: &&Value| row["stack"].as_array().unwrap().iter().any(|frame| frame["name"] == name);
    rows.as_array().unwrap().iter().filter(has_it).collect()
}

/// The summary, once `count` of its `rows` have got to `function`.
fn stacks_with(sandbox: &Sandbox, target: &str, rows: &str, count: usize, function: &str) -> Value {
    eventually(|| {
        let summary = sandbox.summary(&["stacks", target, "-q", "-o", "a.txt", "-o", "a.whycpu"]);
        if with_frame(&summary[rows], function).len() == count {
            Ok(summary)
        } else {
            Err(sandbox.text("a.txt"))
        }
    })
}

#[test]
#[ignore = "needs the right to attach"]
fn running_and_blocked_threads_have_lines_and_equal_stacks_are_grouped() {
    let sandbox = Sandbox::new();
    let running = start(sandbox.command(sandbox.compile("waits.c", &[])).args(["crowd", "20"]));
    stacks_with(&sandbox, &running.pid(), "threads", 20, "pause");
    let process = Process::open(running.0.id()).unwrap();
    let sleeper = *process.threads().unwrap().iter().find(|&&tid| tid != process.pid()).unwrap();
    let turns = process.thread_schedstat(sleeper).unwrap().slices;
    let summary = stacks_with(&sandbox, &running.pid(), "threads", 1, "compute");
    assert_eq!(process.thread_schedstat(sleeper).unwrap().slices, turns, "a blocked thread was woken");
    assert_eq!(process.status().unwrap().tracer, None);

    assert_eq!(summary["kind"], "stacks");
    let (main, idle) =
        (with_frame(&summary["threads"], "compute")[0], with_frame(&summary["threads"], "idle"));
    assert_eq!(
        (&main["tid"], &main["state"], &main["stack"][1]["name"]),
        (&process.pid().into(), &"running".into(), &"main".into())
    );
    assert!(idle.len() == 20 && idle.iter().all(|thread| thread["state"] == "sleeping"));
    let frame = named(&idle[0]["stack"], "doze");
    let source = std::fs::read_to_string(frame["file"].as_str().unwrap()).unwrap();
    assert_contains(source.lines().nth(frame["line"].as_u64().unwrap() as usize - 1).unwrap(), "pause()");
    assert_eq!((&frame["module"], &frame["inlined"]), (&"waits".into(), &true.into()));

    let text = sandbox.text("a.txt");
    assert_contains(&text, "has 21 threads, 1 running, with 2 distinct stacks.");
    assert_contains(&text, "20 threads, asleep: ");
    assert_eq!(sandbox.summary(&["report", "a.whycpu"])["threads"], summary["threads"]);
}

#[test]
#[ignore = "needs the right to attach"]
fn a_deadlock_is_named() {
    let sandbox = Sandbox::new();
    let running = start(sandbox.command(sandbox.compile("planted/accounts.cpp", &[])).arg("deadlock"));
    let summary = stacks_with(&sandbox, &running.pid(), "threads", 2, "pthread_mutex_lock");
    let is_named = |summary: &Value| summary["findings"][0]["kind"] == "deadlock";
    let again = || is_named(&sandbox.summary(&["stacks", &running.pid(), "-q"]));
    eventually(|| (is_named(&summary) || again()).then_some(()).ok_or("no deadlock".to_owned()));
}

#[test]
#[ignore = "needs Python, and the right to attach"]
fn python_has_its_own_frames_whether_it_runs_or_waits() {
    let sandbox = Sandbox::new();
    let script = "import threading, time\ndef nap(): time.sleep(1000)\ndef count():\n  while True: pass\n\
                  def outer(): count()\nthreading.Thread(target=nap, name='napper').start()\nprint('ready', flush=True)\nouter()";
    let running = start(sandbox.command("/usr/bin/python3").args(["-c", script]));
    stacks_with(&sandbox, &running.pid(), "threads", 1, "nap");
    let summary = stacks_with(&sandbox, &running.pid(), "threads", 1, "count");
    let line = |thread: &Value, function| named(&thread["stack"], function)["line"].clone();
    assert_eq!(line(with_frame(&summary["threads"], "count")[0], "outer"), 5);
    assert_eq!(line(named(&summary["threads"], "napper"), "nap"), 2);
}

#[test]
#[ignore = "needs Go, and the right to attach"]
fn a_stripped_go_program_has_its_goroutines() {
    let sandbox = Sandbox::new();
    let mut build = sandbox.command("go");
    let strip = if cfg!(target_arch = "x86_64") { "-ldflags=-s -w" } else { "-ldflags=-w" };
    build
        .args(["build", strip, "-o", "stock"])
        .arg(checkout("crates/whycpu/tests/programs/planted/stock.go"));
    assert!(build.status().unwrap().success());
    let running = Running::start(
        sandbox.command(sandbox.path("stock")).arg("mutex").stdout(std::process::Stdio::null()),
    );
    stacks_with(&sandbox, &running.pid(), "goroutines", 8, "main.reserve");
    assert_contains(&sandbox.text("a.txt"), " goroutines, parked: ");
}

#[test]
fn a_command_keeps_its_status_and_a_missing_target_is_an_error() {
    let sandbox = Sandbox::new();
    sandbox
        .run(&["stacks", "--for", "10m", "--", "sh", "-c", "exit 3"])
        .expect_error(3, "ended before its stacks were taken");
    sandbox.run(&["stacks", "no-such-process"]).expect_error(2, "no-such-process");
    sandbox.run(&["stacks", "1", "-o", "a.html"]).expect_error(2, "which `stacks` does not give");
}
