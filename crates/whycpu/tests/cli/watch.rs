//! `watch`. Thresholds are low, so that a spinning process meets them on a busy machine too.

use crate::loads::{self, await_line, number};
use crate::support::{Outcome, Running, Sandbox, WHYCPU, assert_contains, named};
use std::io::Write;
use std::process::Stdio;

/// Starts to watch, and waits until whycpu does.
fn watch(sandbox: &Sandbox, line: &str, more: &[&str]) -> Running {
    let mut command = sandbox.command(WHYCPU);
    command.arg("watch").args(line.split(' ')).args(more).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut watching = Running::start(&mut command);
    await_line(watching.0.stderr.as_mut().unwrap(), "Waiting for");
    watching
}

fn finish(mut watching: Running) -> String {
    let said = std::io::read_to_string(watching.0.stderr.take().unwrap()).unwrap();
    assert!(watching.0.wait().unwrap().success(), "{said}");
    said
}

#[test]
fn the_capture_holds_the_time_before_the_trigger_and_the_gauges() {
    let sandbox = Sandbox::new();
    let mut target = loads::start(sandbox.command(sandbox.loads()).arg("later"));
    let line = format!("{} --above 5% --during 3s --before 1m --for 200ms -o spike.json", target.pid());
    let watching = watch(&sandbox, &line, &["--run", "echo \"$WHYCPU_PID $WHYCPU_FILE\" > ran"]);
    // 100 ms of work is 3.3% of the window, and must not trigger once a whole window has passed.
    target.0.stdin.as_mut().unwrap().write_all(b"x").unwrap();
    await_line(target.0.stdout.as_mut().unwrap(), "ready");
    std::thread::sleep(std::time::Duration::from_millis(3500));
    assert!(!sandbox.path("spike.json").exists());
    drop(target.0.stdin.take());
    assert_contains(&finish(watching), "Triggered");

    let summary = sandbox.json("spike.json");
    assert_eq!((&summary["kind"], &summary["ending"]), (&"watch".into(), &"triggered".into()));
    assert!(number(&summary["triggered_at"]) > 3.2);
    ["crunch", "wait_for_flag"]
        .into_iter()
        .for_each(|function| assert!(number(&named(&summary["functions"], function)["self"]) > 0.0));
    let values = named(&summary["gauges"], "tokens left")["values"].as_array().unwrap();
    assert!(values.contains(&2.5.into()) && values.last() == Some(&(-7.0).into()), "{values:?}");
    assert_eq!(summary["gauges"].as_array().unwrap().len(), 1);
    assert_eq!(sandbox.text("ran"), format!("{} {}\n", target.pid(), sandbox.path("spike.json").display()));
}

#[test]
fn a_name_is_followed_across_restarts_into_numbered_files() {
    let sandbox = Sandbox::new();
    let name = format!("hot{}", std::process::id());
    std::fs::rename(sandbox.loads(), sandbox.path(&name)).unwrap();
    std::fs::write(sandbox.path("spike-1.json"), "mine").unwrap();
    let start = || loads::start(sandbox.command(sandbox.path(&name)).args(["busy", "1"]));
    let line = format!(
        "{name} --above 3 --during 400ms --before 400ms --for 50ms --count 2 --cooldown 3s -o spike.json"
    );
    let mut watching = watch(&sandbox, &line, &["--run", "echo captured >&2"]);
    let first = start();
    await_line(watching.0.stderr.as_mut().unwrap(), "captured");
    let first_pid = first.0.id();
    drop(first);
    let second = start();
    finish(watching);
    let has = |file, pid: u32| {
        sandbox.json(file)["threads"].as_array().unwrap().iter().any(|thread| thread["pid"] == pid)
    };
    assert!(has("spike-2.json", first_pid) && has("spike-3.json", second.0.id()));
    assert_eq!(sandbox.text("spike-1.json"), "mine");
}

#[test]
#[ignore = "needs root, to make a namespace"]
fn without_a_target_any_process_triggers() {
    let sandbox = Sandbox::new();
    sandbox.loads();
    let script = r#"./loads busy 1 & exec "$0" watch --above 3 --during 500ms --for 100ms -o any.json"#;
    Outcome::of(sandbox.isolated("sh").args(["-c", script, WHYCPU])).expect_status(0);
    let summary = sandbox.json("any.json");
    assert!(summary["target"] == "loads" && number(&summary["cpu_percent"]) > 0.0, "{summary:#}");
}

#[test]
fn a_command_is_launched_and_keeps_its_status() {
    let sandbox = Sandbox::new();
    let script =
        format!("{} busy 1 & until [ -e hot.json ]; do sleep 0.1; done; kill $!; exit 7", sandbox.loads());
    let flags = ["--above", "3", "--during", "400ms", "--for", "50ms", "-o", "hot.json"];
    sandbox
        .run(&[&["watch"], &flags[..], &["--", "sh", "-c", &script]].concat())
        .expect_error(7, "Triggered");
    assert_eq!(sandbox.json("hot.json")["ending"], "triggered");
    sandbox.run(&["watch", "--", "false"]).expect_error(1, "has ended");
}

#[test]
fn a_target_that_ends_quietly_leaves_no_file() {
    let sandbox = Sandbox::new();
    let target = loads::start(sandbox.command(sandbox.loads()).arg("later"));
    let watching = watch(&sandbox, &format!("{} -o none.json", target.pid()), &[]);
    drop(target);
    assert_contains(&finish(watching), "has ended");
    assert!(!sandbox.path("none.json").exists());
    sandbox.run(&["watch", "1", "--above", "lots"]).expect_error(2, "percentage");
}
