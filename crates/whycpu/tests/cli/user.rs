//! The commands that sample and count, for an ordinary user.

use crate::loads::{self, number, pool};
use crate::support::{Outcome, Running, Sandbox, WHYCPU, assert_contains, named};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use whycpu_linux::perf::paranoid_level;

/// A sandbox with `loads`, and a whycpu that the user can reach.
struct Home(Sandbox);

impl Home {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        sandbox.loads();
        Outcome::of(sandbox.command("cp").args([WHYCPU, "."])).expect_status(0);
        Self(sandbox)
    }

    fn command(&self, program: &str, line: &str) -> Command {
        let mut command = self.0.as_nobody(self.0.path(program));
        command.args(line.split_whitespace());
        command
    }

    fn run(&self, line: &str) -> Outcome {
        Outcome::of(&mut self.command("whycpu", line))
    }

    fn spinner(&self) -> Running {
        loads::start(&mut self.command("loads", "pool 3"))
    }
}

#[test]
#[ignore = "needs root to become another user, and kernel.perf_event_paranoid of 2 or less"]
fn their_own_process_is_sampled_by_each_command() {
    let home = Home::new();
    home.run("inspect --sampler perf -o a.json -- ./loads spin 300").expect_status(0);
    assert_eq!(home.0.json("a.json")["functions"][0]["name"], "wait_for_flag");

    let target = home.spinner();
    for line in ["inspect", "inspect --sampler ptrace", "top", "watch --above 1 --during 1s"] {
        home.run(&format!("{line} {} --for 2s -o a.json", target.pid())).expect_status(0);
        let summary = home.0.json("a.json");
        assert_eq!(summary["functions"][0]["name"], "wait_for_flag", "{line}");
        assert_eq!(pool(&summary, "idler").len(), 3, "{line}");
    }
    assert_contains(&home.run("top").expect_status(0).stdout, "CPUs busy");
}

#[test]
#[ignore = "needs root, to become another user"]
fn another_user_s_process_is_only_read_from_proc() {
    let home = Home::new();
    let foreign = loads::start(home.0.command("./loads").arg("later"));
    for command in ["inspect", "watch", "top"] {
        home.run(&format!("{command} {}", foreign.pid())).expect_error(2, "belongs to user 0");
    }
    home.run(&format!("stat {}", foreign.pid())).expect_error(2, "cannot count");
    home.run(&format!("{} --sampler proc --for 100ms -o a.json", foreign.pid())).expect_status(0);
    assert_eq!(named(&home.0.json("a.json")["threads"], "loads")["samples"], 0);

    fs::set_permissions(home.0.path("loads"), PermissionsExt::from_mode(0o4755)).unwrap();
    home.run("inspect -- ./loads work 1").expect_error(125, "setuid");
}

#[test]
#[ignore = "needs root to become another user, and kernel.perf_event_paranoid of 2 or less"]
fn their_own_events_are_counted_and_the_machine_s_are_refused_with_the_setting() {
    let home = Home::new();
    let target = home.spinner();
    home.run(&format!("stat {} --for 1s", target.pid())).expect_status(0);
    let saved = home.run("report --format json").expect_status(0).json();
    assert_eq!(saved["target"], format!("loads (PID {})", target.pid()));
    assert!(number(&saved["counters"][0]["count"]) > 0.0, "{saved:#}");

    let listing = home.run("events --json").expect_status(0).json();
    assert_eq!(named(&listing["events"], "task-clock")["countable"], "yes");
    if listing["events"].as_array().unwrap().iter().all(|event| event["kind"] != "tracepoint") {
        home.run("events sched:").expect_error(2, "tracefs is closed");
    }

    let report = home.run("doctor").expect_status(0).stdout;
    assert_contains(&report, "yes  Sampling without stopping");
    if paranoid_level() <= Some(0) {
        return assert_contains(&home.run("pdump 0 cs").expect_status(0).stdout, "Counters set");
    }
    let setting = "kernel.perf_event_paranoid=0";
    for line in ["stat -a --for 1ms", "pdump 0 cs", "serve --listen 0"] {
        home.run(line).expect_error(2, setting);
    }
    assert_contains(&report, setting);
}
