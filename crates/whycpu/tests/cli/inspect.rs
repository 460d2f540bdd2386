//! `inspect` on programs whose use of the CPU is known by construction.

use crate::loads::{self, cpu_seconds, expect_finding, finding, number, pool};
use crate::support::{Outcome, Sandbox, WHYCPU, assert_contains, named};
use serde_json::Value;
use std::os::unix::fs::PermissionsExt;

fn inspect(mode: &[&str]) -> Value {
    let sandbox = Sandbox::new();
    sandbox.summary(&[&["inspect", "--", &sandbox.loads()], mode].concat())
}

fn in_container(forbidden: &str, flags: &[&str], mode: &[&str]) -> (Outcome, Sandbox) {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(sandbox.compile("sandboxed.c", &[]));
    command.args([forbidden, WHYCPU, "inspect", "-o", "out.json"]).args(flags);
    (Outcome::of(command.args(["--", &sandbox.loads()]).args(mode)), sandbox)
}

#[test]
fn a_spinning_thread_is_told_from_a_waiting_pool() {
    let summary = inspect(&["spin", "600"]);
    let spinner = named(&summary["threads"], "spinner");
    assert_eq!((&summary["kind"], &spinner["entry"]), (&"inspect".into(), &"spinner".into()));
    assert!(cpu_seconds([spinner]) > 0.4, "{spinner:#}");
    assert_eq!(summary["functions"][0]["name"], "wait_for_flag");
    expect_finding(&summary, "spinning", &["(spinner)", "wait_for_flag", "loads.c"]);
    let waits: Vec<_> = pool(&summary, "idler").iter().map(|idler| &idler["waits_in"]).collect();
    assert_eq!(waits.len(), 3);
    waits.iter().for_each(|wait| assert_contains(wait.as_str().unwrap(), "from take_job"));
}

#[test]
fn real_work_and_idleness_raise_no_alarm() {
    let working = inspect(&["work", "400"]);
    assert_eq!(working["functions"][0]["name"], "crunch");
    for kind in ["spinning", "kernel-heavy", "thread-churn", "gc-heavy"] {
        assert_eq!(finding(&working, kind), None);
    }
    let sandbox = Sandbox::new();
    let idle = loads::start_idle(&sandbox);
    let text = sandbox.run(&[&idle.pid(), "--for", "300ms", "-o", "idle.json"]).expect_status(0).stdout;
    assert_contains(&text, "was idle");
    assert_eq!(sandbox.json("idle.json")["findings"], Value::Array(Vec::new()));
}

#[test]
fn stacks_of_300_frames_reach_the_root() {
    let sandbox = Sandbox::new();
    let program = sandbox.loads();
    // The second is five times what the kernel copies.
    for frame_bytes in ["16", "1000"] {
        let summary =
            sandbox.inspect_busy(&loads::start(sandbox.command(&program).args(["deep", frame_bytes])));
        let (inner, root) = (named(&summary["functions"], "crunch"), named(&summary["functions"], "main"));
        assert!(number(&root["inclusive"]) >= number(&inner["inclusive"]), "{inner} {root}");
    }
}

#[test]
fn forks_and_execs_are_followed() {
    let summary = inspect(&["family"]);
    let mains = pool(&summary, "main");
    assert_eq!((mains.len(), &summary["functions"][0]["name"]), (3, &"crunch".into()));
    assert!(cpu_seconds(mains) > 0.25, "{:#}", summary["threads"]);
}

#[test]
fn time_in_the_kernel_is_a_finding() {
    expect_finding(&inspect(&["kernel"]), "kernel-heavy", &["in the kernel"]);
}

#[test]
#[ignore = "needs root, to sample whole CPUs and the kernel"]
fn short_threads_and_polling_are_seen_through_the_kernel() {
    let sandbox = Sandbox::new();
    let printed = sandbox.run(&["inspect", "-o", "a.json", "--", &sandbox.loads(), "churn", "2000"]);
    let (used, summary) = (number(&printed.expect_status(0).json()) / 1e6, sandbox.json("a.json"));
    assert_eq!(summary["threads"].as_array().unwrap().len(), 2001);
    let workers = pool(&summary, "worker");
    assert_eq!(workers.len(), 2000);
    let charged = cpu_seconds(workers);
    assert!((0.8..1.2).contains(&(charged / used)), "{charged} s of {used}");
    assert_eq!(summary["functions"][0]["name"], "crunch");
    expect_finding(&summary, "thread-churn", &["2000 threads", "worker"]);
    expect_finding(&inspect(&["poll"]), "spinning", &["calls of poll"]);
}

#[test]
fn thousands_of_threads_fit_in_few_files_and_little_locked_memory() {
    let sandbox = Sandbox::new();
    let target = loads::start(sandbox.command(sandbox.loads()).args(["pool", "2000"]));
    let script = r#"ulimit -n 128; ulimit -l 64; exec "$0" "$1" --for 1s -o out.json"#;
    Outcome::of(sandbox.command("sh").args(["-c", script, WHYCPU, &target.pid()])).expect_status(0);
    let summary = sandbox.json("out.json");
    assert_eq!(pool(&summary, "idler").len(), 2000);
    assert_eq!(summary["functions"][0]["name"], "wait_for_flag");
}

#[test]
fn without_perf_events_ptrace_samples_and_then_proc_tells() {
    let (outcome, sandbox) = in_container("perf", &[], &["spin", "500"]);
    let text = outcome.expect_status(0).stderr;
    ["perf events are not available", "--cap-add PERFMON", "paused for"]
        .into_iter()
        .for_each(|word| assert_contains(&text, word));
    assert_eq!(sandbox.json("out.json")["functions"][0]["name"], "wait_for_flag");

    let (outcome, sandbox) = in_container("both", &[], &["spin", "500"]);
    assert_contains(&outcome.expect_status(0).stderr, "ptrace is not available");
    let summary = sandbox.json("out.json");
    assert_eq!((&summary["sampler"], &summary["samples"]), (&"proc".into(), &0.into()));
    assert!(cpu_seconds([named(&summary["threads"], "spinner")]) > 0.0);

    in_container("perf", &["--sampler", "perf"], &["work", "1"]).0.expect_error(125, "--cap-add PERFMON");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn ptrace_interrupts_no_system_call() {
    let sandbox = Sandbox::new();
    let summary = sandbox.summary(&[
        "inspect",
        "--sampler",
        "ptrace",
        "--rate",
        "5000",
        "--",
        &sandbox.loads(),
        "epoll",
    ]);
    assert!(number(&summary["samples"]) > 0.0);
}

#[test]
fn ptrace_does_not_blame_the_call_in_which_a_thread_loses_its_cpu() {
    let sandbox = Sandbox::new();
    let program = sandbox.compile("preempted.c", &[]);
    for call in ["clock", "getrusage", "sched_yield", "write"] {
        let summary =
            sandbox.summary(&["inspect", "--sampler", "ptrace", "--rate", "400", "--", &program, call]);
        let inclusive = |name: &str| {
            let rows = summary["functions"].as_array().unwrap();
            rows.iter().find(|row| row["name"] == name).map_or(0.0, |row| number(&row["inclusive"]))
        };
        assert!(inclusive("work") > 5.0 * inclusive("rare_call"), "{call}: {:#}", summary["functions"]);
    }
}

#[test]
fn a_stripped_file_is_named_with_the_way_to_its_functions() {
    let sandbox = Sandbox::new();
    let summary = sandbox.summary(&["inspect", "--", &sandbox.compile("loads.c", &["-s"]), "work", "300"]);
    assert_contains(&summary["caveats"].to_string(), "in functions of loads that have no name. Install");
}

#[test]
fn a_capture_is_private_and_reads_back_the_same() {
    let sandbox = Sandbox::new();
    let program = sandbox.loads();
    let mut command = sandbox.command(WHYCPU);
    command.env("SECRET", "hunter2").args([
        "inspect",
        "--rows=15",
        "-o",
        "a.whycpu",
        "-o",
        "a.txt",
        "--",
        &program,
        "spin",
        "600",
    ]);
    Outcome::of(&mut command).expect_status(0);
    std::fs::remove_file(program).unwrap();
    sandbox.run(&["report", "a.whycpu", "--rows=15", "-o", "b.txt"]).expect_status(0);
    assert_eq!(sandbox.text("a.txt"), sandbox.text("b.txt"));
    ["Pools", "spinner > wait_for_flag", "Hottest loop"]
        .into_iter()
        .for_each(|word| assert_contains(&sandbox.text("b.txt"), word));
    assert!(!format!("{:?}", sandbox.capture("a.whycpu")).contains("hunter2"));
    assert_eq!(sandbox.path("a.whycpu").metadata().unwrap().permissions().mode() & 0o077, 0);
}

#[test]
fn a_command_keeps_its_status_and_a_bad_target_is_explained() {
    let sandbox = Sandbox::new();
    let outcome = sandbox.run(&["inspect", "--", "sh", "-c", "echo out; exit 7"]).expect_status(7);
    assert_eq!(outcome.stdout, "out\n");
    sandbox.run(&["inspect", "--for", "50ms", "--", "sh", "-c", "sleep 0.3; kill $$"]).expect_status(143);
    sandbox.run(&["inspect", "--", "no-such-program"]).expect_error(127, "cannot find the command");
    sandbox.run(&["inspect", "--", "/"]).expect_error(126, "folder");
    sandbox.run(&["inspect", "4194999"]).expect_error(2, "no process has PID");
    sandbox.run(&["inspect", "no-such-process"]).expect_error(2, "no process is named");
    sandbox.run(&["inspect", "ls", "-l"]).expect_error(2, "goes after `--`");
    sandbox.run(&["inspect", "1", "--rate", "0"]).expect_error(2, "--rate");
}

#[test]
fn doctor_tells_the_setting_for_what_does_not_work() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(sandbox.compile("sandboxed.c", &[]));
    let report =
        Outcome::of(command.args(["both", WHYCPU, "doctor", "--format", "json"])).expect_status(0).json();
    let checks = report["checks"].as_array().unwrap();
    let obstacle = |start: &str| {
        let check = checks.iter().find(|check| check["what"].as_str().unwrap().starts_with(start));
        check.unwrap()["obstacle"].as_str().unwrap()
    };
    assert_contains(obstacle("Sampling"), "--cap-add PERFMON");
    assert_contains(obstacle("Attaching"), "SYS_PTRACE");
    assert_contains(&sandbox.run(&["doctor"]).expect_status(0).stdout, "here.");
}
